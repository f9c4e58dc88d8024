#pragma once

#include "frontend/context.h"

// Some places of the Python heap are changed for a while and then put back: a setting that is kept on a
// class, the table of a module's hooks. Such a place is *borrowed*. Its value is in a cell, as a variable's
// is, Python never sees the change, and a path that leaves without having put it back is refused.

namespace rushlight::frontend {

/// With a null `value`, deletes.
void set_class_attribute(Context& cx, const Val& type, const Val& name, const Val& value);
/// Empty unless a class has lent this name. Else as `read_class_attribute`.
std::optional<Val> borrowed_class_attribute(Context& cx, const Val& type, const Val& name);

/// The dict that `object` has under `name`, or where that was there before the call, a copy in its place.
Val borrow_table(Context& cx, const Val& object, const Val& name);
/// Null unless the entry of this dict of attributes is borrowed.
Val borrowed_item(Context& cx, const Val& dict, const Val& key);

/// Whether any class has a setting that Python does not know of.
bool has_changed_settings(Context& cx);
/// Call before CPython reads the value, or its attributes, by itself. Refuses if it would find what is stale.
void require_unborrowed(Context& cx, const Val& value);

/// Call where the compiled code is left.
void require_given_back(Context& cx);

}  // namespace rushlight::frontend
