#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// An object cannot move to the run time halfway through its life, as code has been made that relies on its
// being known. So where one is needed there, the site that made it is marked, and evaluation goes back to
// make it again (retreat.h). A Pending says which sites those are.
//
// Evaluation goes back only if it has learnt something new, and sites are never unmarked, so this ends. Where
// there is nothing left to learn, the path is refused.

/// Marks the sites of what `value` holds as run-time ones. Returns whether any was not already.
bool promote(Context& cx, const Val& value);
bool promote(Context& cx, Cell* cell);
/// Restarts with `value` as a run-time object, or refuses where it cannot be one.
[[noreturn]] void need_at_run_time(Context& cx, const Val& value);
/// The lesson that loops must hand over what they leave in this cell. See handover.h.
uint64_t handover_request(const Cell* cell);

}  // namespace rushlight::frontend
