#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Turns the `rushlight::conv2d` of an older frozen file back into `aten::conv2d`, and drops the operators
/// that tracked its layout. Kernels now choose layouts themselves.
void restore_convolutions(ir::Module& module);

}  // namespace rushlight::passes
