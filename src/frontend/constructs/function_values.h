#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Functions that the run time or the caller will call.

/// A function value that calls `callable` on `count` numbers, as `Tensor.map_` does.
Val make_elementwise_function(Context& cx, const Val& callable, size_t count);

/// A function value for a closure that leaves the compiled code. It takes its arguments by position.
Val make_function_value(Context& cx, const Val& closure);

/// A function value of `count` arguments for autograd to call, perhaps after the call that made it has
/// returned. Unless `shares_variables`, nothing assigns to the closure's variables any more.
Val make_callback(Context& cx, const Val& closure, size_t count, bool shares_variables);

}  // namespace rushlight::frontend
