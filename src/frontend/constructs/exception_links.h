#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// An exception's `__cause__`, `__context__`, `__suppress_context__` and `__traceback__`. The first three are
// fields like any other, which become the real attributes where the exception reaches Python. An error that
// the run time raises has no context, so compiled code can set that one but not read it.

bool is_link(const Val& object, const Val& name);
Val get_link(Context& cx, const Val& exception, const Val& name);
void set_link(Context& cx, const Val& exception, const Val& name, const Val& value);

/// The built-in classes that a run-time value may be of, and that define this attribute in C, as OSError does
/// `errno`. At run time an exception has only its `args`.
Vals owners_of_member(Context& cx, const Val& object, const Val& name);
/// For an instance of one of those.
Val get_member(Context& cx, const Val& exception, const Val& name);

}  // namespace rushlight::frontend
