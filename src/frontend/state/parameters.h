#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The run time has plain tensors only, so which of them are Parameters is worked out when compiling.

/// The new tensor, as a Parameter.
Val as_parameter(Context& cx, const Val& tensor);
/// An operator may return its operand, as `to` and `add_` do. This gives the Parameter that the tensor may so
/// be, or null. With `only_new`, those of the module's state do not count.
ir::Value* parameter_behind(Context& cx, const Staged& tensor, bool only_new);

}  // namespace rushlight::frontend
