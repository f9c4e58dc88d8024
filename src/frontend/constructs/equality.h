#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The run time compares dataclasses by their fields and other objects by identity, so it must never be the
// one to compare those of a class with any other `__eq__`.

/// Whether the value may be such an object, or hold one at any depth.
bool has_own_equality(Context& cx, const Val& value);
/// The same, for one that can also be hashed.
bool has_own_key_equality(Context& cx, const Val& value);
/// The same, for a class with its own `__eq__`, `__lt__` or any other comparison.
bool compares_in_python(Context& cx, const Val& value);
/// Refuses the paths on which a key of a run-time dict or set is such an object.
void require_plain_key(Context& cx, const Val& key);

}  // namespace rushlight::frontend
