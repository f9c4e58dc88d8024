#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Starting the whole pass again for each list that turns out to be a run-time one would make compiling
// quadratic. So each block of statements takes a Checkpoint before every statement. A Retreat unwinds to the
// innermost block that has one from before the object was made, which rolls the flow back and goes on from
// there. This time the site makes a run-time object.
//
// Only what is in the journal is taken back, and not slots, guards or classes. So a pass that has retreated
// is stale, and its IR is thrown away: it goes on only to learn of all the other such objects at once.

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
