#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A weak reference to an object that compiled code has made. It gives the object while the evaluator can see
// something else that holds it, and is refused otherwise. prelude/weak_references.py has the class.

/// Gives a WeakTarget.
Val weaken(const Val& object);
Val strengthen(Context& cx, const Val& target);

/// CPython would give the same one again for the same object.
bool is_new_weak_reference(Context& cx, const Val& value);

}  // namespace rushlight::frontend
