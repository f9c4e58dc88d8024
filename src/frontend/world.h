#pragma once

#include "frontend/context.h"

// The Python heap as it stood before the call. Evaluation never changes it. What it reads there
// either becomes a slot, which each call reads anew, or is fixed into the code behind a guard.

namespace rushlight::frontend {

/// Records an object that stays the same from pass to pass, so that it can be a handle.
void note_reached(Context& cx, const Val& object, const std::string& path);
bool is_lasting(Context& cx, const Val& object);
std::string path_of(Context& cx, const Val& object);

/// An object's attribute dict. Null when it has none.
Val attributes_of_existing(Context& cx, const Val& object);
void note_globals(Context& cx, const Val& globals);
/// Whether a dict holds attributes or globals, each of which is state on its own.
bool is_namespace(Context& cx, const Val& dict);

/// Null when the key is absent. For a slot that is stored to, the result may be Unbound.
Val read_item(Context& cx, const Val& dict, const Val& key);
/// Evaluates `body` as if each `(dict, key, value)` of `items` had been stored.
Val with_items(Context& cx, const Vals& items, const std::function<Val()>& body);
Val read_cell(Context& cx, const Val& cell, const Val& name);
/// `owner` is a namespace or a closure's cell.
void write_existing(Context& cx, const Val& owner, const Val& key, const Val& value);

/// The slot for a tensor or a container of the state, reached where no attribute can be rebound.
Val pinned_slot(Context& cx, const Val& object);
/// Makes the compilation depend on a dict's keys, or on another container's items.
void read_members(Context& cx, const Val& container);
/// A container's items in the layout of Cell::Role::Content.
Val read_content(Context& cx, const Val& container);
Val read_class_attribute(Context& cx, const Val& type, const Val& name);
/// Calls a getter that is written in C, and guards its result. Null when it raised AttributeError.
Val read_setting(Context& cx, const Val& getter, const Val& arguments);

}  // namespace rushlight::frontend
