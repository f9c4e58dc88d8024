#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A context variable that the compiled code sets is a cell, and Python never sees the change.

/// Refuses a path that has set a context variable and not reset it, since Python would not see that.
void require_no_overrides(Context& cx);
/// A cell with a tuple of the value that the call has set, or an empty one.
Cell* override_of(Context& cx, const Val& variable);

}  // namespace rushlight::frontend
