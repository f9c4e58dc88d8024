#pragma once

#include "ir/verifier.h"
#include "primitives/program.h"

namespace rushlight::primitives {

struct Fault : ir::VerifyError {
  Fault(const std::string& message, const Node& node) : VerifyError(message), id(node.id) {}
  int id;
};

/// Throws a Fault unless this is a finished program as primitives.def has it.
/// Sizes that are symbols may differ where they must be equal: guards and checks see to those.
void verify(const Program& program);

}  // namespace rushlight::primitives
