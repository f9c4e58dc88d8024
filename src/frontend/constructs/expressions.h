#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Python's expressions. An expression makes calls, a call runs statements, a statement evaluates expressions,
// and an attribute, an item, an operator or a loop may call a method that the user wrote. So most files of
// this folder call each other. That recursion is Python's own, and the layers beneath have no part in it (see
// language.h).

/// Throws PathEnded where no path goes on.
Val evaluate(Context& cx, const Syntax& expression);
/// `bool(expression)`, which can tell more than the value would.
Val evaluate_condition(Context& cx, const Syntax& expression);
/// The value of a `def` or a `lambda`: a run-time object, if an earlier pass had to merge it with another
/// value.
Val make_nested_function(Context& cx, const Syntax& node);

/// The IR's operation for one of the `ast` module's binary operators.
ir::Op operation_for(Tag tag);

}  // namespace rushlight::frontend
