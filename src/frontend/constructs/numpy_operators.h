#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// What depends on whether a number is NumPy's. See numpy_numbers.h.

/// NumPy's arithmetic and comparisons, where an operand may be its number. `function` is the one in
/// `operator`. Null unless all are real numbers.
Val numpy_operator(Context& cx, const Val& function, const Vals& operands);
/// Refuses a question of the user's about a number's class, where it is not known whose number that is.
/// `differ` is given Python's class and NumPy's.
void require_same_answer(Context& cx, const Val& value,
                         const std::function<bool(const Val&, const Val&)>& differ);
/// The arguments of an operator, with the dtype that torch would infer from NumPy's numbers among them.
Arguments with_numpy_dtype(Context& cx, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
