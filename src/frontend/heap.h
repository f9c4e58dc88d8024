#pragma once

#include "frontend/context.h"

// Variables, containers and instances that evaluation makes. They are real Python objects, kept at
// compile time unless an earlier pass has shown that their site needs run-time ones.

namespace rushlight::frontend {

/// Null for an object that was there before the call.
Fresh* find_fresh(Context& cx, const Val& object);
/// When an object, a function or a generator was made, on the clock of Cell::birth. Nothing for all else.
std::optional<uint64_t> birth_of(Context& cx, const Val& object);
/// Takes charge of a new container or instance. The result may be a run-time copy of it.
/// `detail` tells apart the sites of one expression.
Val allocate(Context& cx, const Val& object, const void* detail = nullptr);
/// Takes charge of the containers that CPython has just built, at any depth.
Val adopt(Context& cx, Val result);
/// The dict in which a new instance keeps its attributes. For a class with `__slots__`, one beside it.
Val dict_of_attributes(const Val& object);
/// The dict of an object's attributes, fresh or not. Null when it has none.
Val attributes_of(Context& cx, const Val& object);

/// A container's items in the layout of Cell::Role::Content. A record must become a run-time dict for this.
Val content(Context& cx, const Val& container);
/// A container that CPython may read in place of this one. Anything else is returned as it is.
Val readable(Context& cx, const Val& value);
/// The cell to commit after changing the container. Restarts if it was there before the call.
Cell* writable(Context& cx, const Val& container);
/// Whether there is no token or tensor at any depth, so that CPython may compute with it.
bool is_concrete(Context& cx, const Val& value);
/// Call before CPython looks into the value though it may hold tokens: guards it, and leaves no record in it.
void prepare_to_compare(Context& cx, const Val& value);

Cell* make_variable(Context& cx, Frame& frame, const Val& name);
/// Possibly Unbound.
Val read_variable(Context& cx, Cell* variable);
void write_variable(Context& cx, Cell* variable, const Val& value);

/// Marks the sites of what `value` holds as run-time ones. Returns whether any was not already.
bool promote(Context& cx, const Val& value);
bool promote(Context& cx, Cell* cell);
/// Restarts with `value` as a run-time object, or refuses where it cannot be one.
[[noreturn]] void need_at_run_time(Context& cx, const Val& value);

}  // namespace rushlight::frontend
