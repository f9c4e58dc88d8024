#pragma once

#include "loops/program.h"

namespace rushlight::loops {

/// Throws an ir::VerifyError that names the instruction, unless the program keeps the rules of opcodes.def:
/// scopes, types, lanes, and what may stand inside what. It does not prove that an access is in bounds.
void verify(const Program& program);

}  // namespace rushlight::loops
