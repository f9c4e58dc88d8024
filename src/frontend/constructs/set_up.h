#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A library may register hooks for good on first use, behind a flag. Compiled code cannot leave a function of
// its own in Python's heap, so that path is refused. Where one call does nothing but that *set-up*, the
// refusal names it. If the example reaches it, _frontend/set_up.py makes the call, and compiles again.

/// Call where a frame that began at `start` comes to its end.
void refuse_if_set_up(Context& cx, const Frame& frame, const Mark& start);

}  // namespace rushlight::frontend
