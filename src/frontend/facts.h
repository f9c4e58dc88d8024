#pragma once

#include "frontend/context.h"

// What the branches of a path have shown about run-time values.

namespace rushlight::frontend {

/// Records that on this path `value` is known to be `replacement`.
void assume(Context& cx, const ir::Value* value, const Val& replacement);

/// Call where edges have met in a new choice. `tags` has the option that each edge gave, or -1. A later
/// branch that rules an edge out, by testing again what that edge had tested, then rules its option out too.
void link_to_facts(Context& cx, const Val& choice, const std::deque<Edge>& edges,
                   const std::vector<int64_t>& tags);

}  // namespace rushlight::frontend
