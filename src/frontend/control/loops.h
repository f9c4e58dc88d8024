#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A run-time loop's body is evaluated once for all turns, so each cell that a turn changes must start as a
// form that covers every turn (forms.h). Which cells those are is found by trying. The body is evaluated with
// the forms so far, at first none. If it writes a value that a form does not cover, that is widened, the flow
// is rolled back, and the body is evaluated again. Once nothing widens, the holes are the loop's parameters,
// and each jump to the next turn passes its parts.

/// Repeats `turn` at run time, until it jumps out. Its label starts the next turn.
void staged_loop(Context& cx, const std::function<void(Label&)>& turn);

}  // namespace rushlight::frontend
