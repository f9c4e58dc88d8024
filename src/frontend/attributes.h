#pragma once

#include "frontend/context.h"

// Attribute access by CPython's rules: descriptors, the instance's dict, the class, `__getattr__`.

namespace rushlight::frontend {

Val get_attribute(Context& cx, const Val& object, const Val& name);
/// `getattr` with a default, which `missing` gives.
Val get_attribute_or(Context& cx, const Val& object, const Val& name, const std::function<Val()>& missing);
Val has_attribute(Context& cx, const Val& object, const Val& name);
/// `object.__getattribute__`.
Val get_plain_attribute(Context& cx, const Val& object, const Val& name);

/// With a null `value`, deletes.
void set_attribute(Context& cx, const Val& object, const Val& name, const Val& value);
/// `object.__setattr__`.
void set_plain_attribute(Context& cx, const Val& object, const Val& name, const Val& value);

/// What a class attribute gives when it is reached through `object`, or with None through `type`.
Val bind_descriptor(Context& cx, const Val& attribute, const Val& object, const Val& type);
/// The special method of the object's class, if that is written in Python and the object is no tensor.
Val python_method(Context& cx, const Val& object, const std::string& name);

}  // namespace rushlight::frontend
