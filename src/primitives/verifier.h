#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// Throws an ir::VerifyError that names the node, unless this is a finished program as primitives.def has it.
/// Sizes that are symbols may differ where they must be equal: guards and checks see to those.
void verify(const Program& program);

}  // namespace rushlight::primitives
