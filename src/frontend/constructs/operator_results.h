#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// The type of `left op right` at run time, where no operand has a method of its own.
Abstract binary_result(Context& cx, ir::Op op, const Abstract& left, const Abstract& right, bool inplace);

}  // namespace rushlight::frontend
