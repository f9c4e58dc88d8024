#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The variables, cells, globals and built-ins that the running frame can name.

Val globals_of(Context& cx);
Val load_name(Context& cx, const Val& name);
void store_name(Context& cx, const Val& name, const Val& value);
/// Runs an `import` or `from ... import` statement.
void import_names(Context& cx, const Syntax& statement);

}  // namespace rushlight::frontend
