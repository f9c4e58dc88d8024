#pragma once

#include "frontend/context.h"

// Indexing, length and membership. The `builtin` forms pass over a subclass's overrides.

namespace rushlight::frontend {

Val get_item(Context& cx, const Val& container, const Val& index);
/// With a null `value`, deletes.
void set_item(Context& cx, const Val& container, const Val& index, const Val& value);
Val length_of(Context& cx, const Val& container);
Val contains(Context& cx, const Val& container, const Val& item);

Val get_builtin_item(Context& cx, const Val& container, const Val& index);
void set_builtin_item(Context& cx, const Val& container, const Val& index, const Val& value);
Val builtin_length(Context& cx, const Val& container);
Val builtin_contains(Context& cx, const Val& container, const Val& item);
/// What a loop over a built-in container indexes: a tuple, a list or a staged sequence.
Val builtin_sequence(Context& cx, const Val& container);

/// Marks a staged sequence as standing for its items.
Val spread(const Val& sequence);
/// The tuple of these items, some of which may be spread.
Val join_items(Context& cx, const Vals& items);

}  // namespace rushlight::frontend
