#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Indexing, length and membership. The `builtin` forms pass over a subclass's overrides.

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

/// The tuple of these items, some of which may be spread.
Val join_items(Context& cx, const Vals& items);

}  // namespace rushlight::frontend
