#pragma once

#include "frontend/context.h"

namespace rushlight::frontend {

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
