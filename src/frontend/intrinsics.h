#pragma once

#include "frontend/context.h"

namespace rushlight::frontend {

/// The built-ins that the evaluator implements itself, and the primitives of the prelude.
Val call_intrinsic(Context& cx, const std::string& name, const Arguments& arguments);

/// Refuses a path that has set a context variable and not reset it, since Python would not see that.
void require_no_overrides(Context& cx);

}  // namespace rushlight::frontend
