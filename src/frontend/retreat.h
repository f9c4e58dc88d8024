#pragma once

#include "frontend/context.h"

// Starting the whole pass again for each list that turns out to be a run-time one would make compiling
// quadratic. So the pass goes back only to the statement that made the list, and on from there. It is then
// stale, but one pass learns of them all.

namespace rushlight::frontend {

struct Retreat : Restart {
  /// When the oldest object was made that has become a run-time one.
  uint64_t birth = 0;
};

/// Call once `promote` has marked something in `value`.
[[noreturn]] void retreat_for(Context& cx, const Val& value);

/// A point between two statements to go back to.
struct Checkpoint {
  Mark mark;
  int64_t steps = 0, nodes = 0;
};

Checkpoint make_checkpoint(Context& cx);
void go_back(Context& cx, const Checkpoint& checkpoint);

}  // namespace rushlight::frontend
