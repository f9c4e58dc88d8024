#pragma once

#include "frontend/context.h"

namespace rushlight::frontend {

/// Python's `isinstance`.
Val is_instance(Context& cx, const Val& value, const Val& classes);
/// `type(value) is type`.
Val has_exact_type(Context& cx, const Val& value, const Val& type);
/// `type(value)`, which may be a StagedType.
Val type_of_value(const Val& value);

}  // namespace rushlight::frontend
