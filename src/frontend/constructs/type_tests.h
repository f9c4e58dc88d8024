#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// The class that Python would show, where the evaluator keeps the value in another. Else null. The prelude
/// sees its own classes, and takes a NumPy number for the plain one.
Val class_stood_for(Context& cx, const Val& value);
/// Python's `isinstance`.
Val is_instance(Context& cx, const Val& value, const Val& classes);
/// `type(value) is type`.
Val has_exact_type(Context& cx, const Val& value, const Val& type);
/// `type(value).__name__`.
Val name_of_class(Context& cx, const Val& value);
/// `type(value)`, which may be a StagedType.
Val type_of_value(Context& cx, const Val& value);

/// The `default_factory` of a run-time defaultdict that came from Python.
Val factory_of_outside(Context& cx, const Val& dict);

}  // namespace rushlight::frontend
