#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Calls `function` with no arguments, and finds what would show if it were called once more, as
/// `torch.utils.checkpoint` does. Gives a tuple: its result, whether it may change state, whether it may do
/// so after the last tensor that autograd saves, whether it may draw random numbers, and the state of the
/// generator before it.
Val call_and_foresee_repeating(Context& cx, const Val& function);

}  // namespace rushlight::frontend
