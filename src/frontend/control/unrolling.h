#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Whether a loop is unrolled or goes into the IR. Unrolling keeps more at compile time, so it is tried first.
// If the loop's end comes to depend on the data, or it grows too long, all its turns are rolled back, and it
// becomes a run-time loop (loops.h).

/// Evaluates one turn, and jumps to the label where there is none left.
using Turn = std::function<void(Label&)>;

/// The most turns to unroll of any loop.
inline constexpr int64_t kMostTurns = 100'000;

/// Evaluates `turn` until it jumps to its label: unrolled while that is decided at compile time.
void while_loop(Context& cx, const Turn& turn);
/// The same, with more patience, as an iterator may soon run out.
void loop_over_iterator(Context& cx, const Turn& turn);

/// Returns false, with nothing evaluated, once `gives_up` says so after some number of turns.
bool unroll(Context& cx, Label& done, const Turn& turn,
            const std::function<bool(const Mark&, int64_t)>& gives_up);
/// A run-time loop, which ends where a turn jumps to `done`.
void stage_turns(Context& cx, Label& done, const Turn& turn);
/// For a `range` that is known now.
void loop_over_range(Context& cx, Label& done, const Turn& turn, int64_t length);
/// A loop that appends to its own list may go on until the data says otherwise.
void loop_over_list(Context& cx, Label& done, const Turn& turn, int64_t length);

}  // namespace rushlight::frontend
