#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The attributes of run-time values.

/// Of a value that has no class written in Python. Its kind need not be known.
Val get_builtin_attribute(Context& cx, const Val& object, const Val& name, const Computation& missing);
Val has_builtin_attribute(Context& cx, const Val& object, const Val& name);
/// `object.name(...)` on such a value, with one branch for each meaning that the name may have.
Val call_builtin_attribute(Context& cx, const Val& object, const Val& name, const Arguments& arguments);

/// What a getter that is written in C would give, such as that of a named tuple's field.
Val get_through_descriptor(Context& cx, const Val& descriptor, const Val& object, const Val& type);

Val get_field(Context& cx, const Val& object, const Val& name, const Computation& missing);
/// With a null `value`, deletes.
void set_field(Context& cx, const Val& object, const Val& name, const Val& value);

}  // namespace rushlight::frontend
