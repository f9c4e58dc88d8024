#pragma once

#include "frontend/context.h"

// A weak reference to an object that compiled code has made. It gives the object while the evaluator can see
// something else that holds it, and is refused otherwise. _prelude/weak_references.py has the class.

namespace rushlight::frontend {

/// No search for what is still in use looks inside, and the run time gets None in its place.
struct WeakTarget final : Token {
  Val object;
};

Val weaken(const Val& object);
Val strengthen(Context& cx, const Val& target);

/// CPython would give the same one again for the same object.
bool is_new_weak_reference(Context& cx, const Val& value);

}  // namespace rushlight::frontend
