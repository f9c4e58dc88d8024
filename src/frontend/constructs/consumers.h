#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A method that is given an iterator must not drain it first: the iterator may look at the container,
// stop halfway with an exception, or be needed only in part.

/// Whether taking the items of `iterable` may run Python code.
bool is_lazy(Context& cx, const Val& iterable);

/// Calls a method of a list, deque or set, taking each item of its iterables when CPython does.
/// Null when reading them all first comes to the same.
Val consume_in_turn(Context& cx, const std::string& name, const Arguments& arguments);

/// A method that the list or deque has from its built-in class.
Val call_list_method(Context& cx, const Val& list, const std::string& name, const Val& argument);

}  // namespace rushlight::frontend
