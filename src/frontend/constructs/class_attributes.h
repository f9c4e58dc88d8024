#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The attributes of classes, some of which may be borrowed (borrowing.h).

/// With a null `value`, deletes.
void set_class_attribute(Context& cx, const Val& type, const Val& name, const Val& value);

/// Searches the method resolution order, under a guard. Null when absent.
Val read_class_attribute(Context& cx, const Val& type, const Val& name);

/// The special method of the object's class, if that is written in Python and the object is no tensor.
Val python_method(Context& cx, const Val& object, const std::string& name);
/// Whether it is a dict whose class has a `__missing__`.
bool has_missing_hook(Context& cx, const Val& container);

/// A special method of arrays.
Val array_method(const std::string& name);

/// Whether it is a method that every tensor has from torch's C code, and `type` such a subclass.
bool is_inherited_from_tensor(const Val& type, const Val& method);

}  // namespace rushlight::frontend
