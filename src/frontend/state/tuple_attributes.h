#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// An instance of a subclass of tuple may have attributes. To the evaluator a tuple is a value, which a merge
// rebuilds and the run time copies, so the attributes last only while neither happens.

/// Takes charge of the attributes of a tuple that has just been made. Null when it can have none.
Val adopt_attributes_of_tuple(Context& cx, const Val& tuple);
/// Of a tuple that was not there before the call. Refuses where they may have been lost.
Val attributes_of_tuple(Context& cx, const Val& tuple);
/// Call before any fresh container is changed.
void note_write_to_tuple(Context& cx, const Fresh& container);
/// Refuses if the code sets attributes on tuples of this class, which may be null.
void require_no_tuple_attributes(Context& cx, const Val& type);

}  // namespace rushlight::frontend
