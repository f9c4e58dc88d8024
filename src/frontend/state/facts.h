#pragma once

#include <deque>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// What the branches of a path have shown about run-time values.

/// Records that on this path `value` is known to be `replacement`.
void assume(Context& cx, const ir::Value* value, const Val& replacement);

/// Call where edges have met in a new choice. `tags` has the option that each edge gave. A later
/// branch that rules an edge out, by testing again what that edge had tested, then rules its option out too.
void link_to_facts(Context& cx, const Val& choice, const std::deque<Edge>& edges,
                   const std::vector<int64_t>& tags);

/// The choice, with only the options that this path has not ruled out. With one left, its value.
Val known_of(Context& cx, const Val& choice);

}  // namespace rushlight::frontend
