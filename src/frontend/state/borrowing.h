#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Some places of the Python heap are changed for a while and then put back: a setting that is kept on a
// class, the table of a module's hooks. Such a place is *borrowed*. Its value is in a cell, as a variable's
// is, Python never sees the change, and a path that leaves without having put it back is refused.
//
// Every read of such a place goes to the cell, so branches merge it like a variable, and the original stays
// under its guard. Where CPython would read the place by itself while it differs, the path is refused too.
// class_attributes.h borrows a class's setting. giving_back.h borrows a table, and checks where the compiled
// code is left that all is as it was.

/// Null unless the entry of this dict of attributes is borrowed.
Val borrowed_item(Context& cx, const Val& dict, const Val& key);

/// Whether any class has a setting that Python does not know of.
bool has_changed_settings(Context& cx);
/// Call before CPython reads the value, or its attributes, by itself. Refuses if it would find what is stale.
void require_unborrowed(Context& cx, const Val& value);

/// `owner` is a class, or the dict of an object's attributes. Null unless it has lent this name.
Borrowed* find_borrowed(Context& cx, const Val& owner, const Val& name);
/// Gives the place a cell, which holds `original` on every path so far.
Borrowed& borrow_place(Context& cx, const Val& owner, const Val& name, const Val& original);
/// Refuses inside a function that autograd may call after the place has been put back.
Val read_borrowed(Context& cx, const Borrowed& place);

}  // namespace rushlight::frontend
