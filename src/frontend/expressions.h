#pragma once

#include "frontend/context.h"

namespace rushlight::frontend {

/// Throws PathEnded where no path goes on.
Val evaluate(Context& cx, const Syntax& expression);
/// `bool(expression)`, which can tell more than the value would.
Val evaluate_condition(Context& cx, const Syntax& expression);
/// The IR's operation for one of the `ast` module's binary operators.
ir::Op operation_for(Tag tag);

}  // namespace rushlight::frontend
