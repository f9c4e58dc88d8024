#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Views of dicts, and loops over the containers that a loop's body must not reshape.
//
// A loop counts through a sequence. For a dict, set, deque or view that sequence is a *walk*, whose length
// raises where CPython's iterator would, and whose items are read when they are reached.

/// `method` is "keys", "values" or "items". The view is an instance of a class of prelude/views.py.
Val make_view(Context& cx, const Val& dict, const std::string& method);
/// For the class of a view, the class that Python's own has. Null for any other.
Val real_view_class(const Val& type);
/// A view's items as they are now. Null for anything else.
Val items_of_view(Context& cx, const Val& value);

/// The record that the value is, or is a view of. Else null.
Val record_behind(Context& cx, const Val& value);
/// Call at each step of a loop over a record. `shape` is what this gave for None when the loop began.
Val check_shape_of_record(Context& cx, const Val& record, const Val& shape);

/// What a loop should count through in place of `iterable`, which is the result where nothing can go wrong.
Val walk_of_container(Context& cx, const Val& iterable);
/// The same, passing over the `__iter__` of a subclass.
Val builtin_walk(Context& cx, const Val& container);
/// Call after a loop that began at `start`. If it cannot have changed what it walks, it is left with a
/// plain sequence, as the passes and the lowering expect.
void end_walk(Context& cx, const Val& walk, const Mark& start);

/// Whether the value is a run-time walk, on some path.
bool is_staged_walk(Context& cx, const Staged& value);
/// Each is null unless `value` is a walk of a container that is kept at compile time.
Val walk_length(Context& cx, const Val& value);
Val walk_item(Context& cx, const Val& value, const Val& index);

}  // namespace rushlight::frontend
