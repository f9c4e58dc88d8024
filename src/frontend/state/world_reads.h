#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Reads of the Python heap, each of which gives a slot or makes a guard. See world.h.

/// Evaluates `body` as if each `(dict, key, value)` of `items` had been stored.
Val with_items(Context& cx, const Vals& items, const std::function<Val()>& body);

/// Null when the key is absent. For a slot that is stored to, the result may be Unbound.
Val read_item(Context& cx, const Val& dict, const Val& key);
Val read_cell(Context& cx, const Val& cell, const Val& name);

/// Makes the compilation depend on a dict's keys, or on another container's items.
void read_members(Context& cx, const Val& container);
/// A container's items in the layout of Cell::Role::Content.
Val read_content(Context& cx, const Val& container);
/// What `with_items` has put in the place of an item. Else null.
Val replacement_of(Context& cx, const Val& dict, const Val& key);

}  // namespace rushlight::frontend
