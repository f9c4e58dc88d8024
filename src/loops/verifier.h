#pragma once

#include <string>

#include "ir/verifier.h"
#include "loops/program.h"

namespace rushlight::loops {

struct Fault : ir::VerifyError {
  Fault(const std::string& message, size_t routine, Id id) : VerifyError(message), routine(routine), id(id) {}
  /// The kernel's number is the one after the subroutines'.
  size_t routine;
  /// -1 for the routine as a whole.
  Id id;
};

/// Throws a Fault unless the program keeps the rules of opcodes.def:
/// scopes, types, lanes, and what may stand inside what. It does not prove that an access is in bounds.
void verify(const Program& program);

}  // namespace rushlight::loops
