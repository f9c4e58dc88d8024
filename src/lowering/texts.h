#pragma once

#include <optional>
#include <span>

#include "lowering/tracing/operand.h"

// Machine code formats no text. A str that is made at run time is nearly always a message that goes unused,
// so it is opaque, unless its parts are constants. Its `text` is then not empty if the str surely is not.

namespace rushlight::lowering {

/// The str that the node makes of these, if it makes one and may be left out. In a region, it must be one
/// that cannot fail.
std::optional<Operand> formatted_text(const ir::Node& node, std::span<const Operand> inputs, bool is_whole);

/// Whether it is a str that is opaque, but true.
inline bool is_some_text(const Operand& operand) {
  return operand.opaque == kUnwritten && !operand.text.empty();
}

}  // namespace rushlight::lowering
