#pragma once

#include "lowering/whole.h"

namespace rushlight::aot {

/// One line for a host: the user's line, the operator and the cause.
std::string message_for(const lowering::Site& site);
std::string message_at(const ir::Node* node, const std::string& cause);
/// The same for a user who builds, with the calls that led there.
std::string refusal_at(const std::string& method, const ir::Node* node, const std::string& cause);
/// Why a check fails, with no place.
std::string cause_of(const lowering::Site& site);

}  // namespace rushlight::aot
