#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Attribute access by CPython's rules: descriptors, the instance's dict, the class, `__getattr__`.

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

}  // namespace rushlight::frontend
