#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Python's operators, on values of any sort.

Val binary(Context& cx, ir::Op op, const Val& left, const Val& right, bool inplace = false);
/// Neg, Pos or Invert.
Val unary(Context& cx, ir::Op op, const Val& operand);
/// Eq to Ge.
Val compare(Context& cx, ir::Op op, const Val& left, const Val& right);

// Each of these gives a bool.
Val truth(Context& cx, const Val& value);
Val identical(Context& cx, const Val& left, const Val& right);

/// The operator behind a special method such as `__radd__`, applied to a receiver of a built-in
/// kind. Null when `name` is no such method.
Val call_operator_method(Context& cx, const std::string& name, const Vals& operands);

}  // namespace rushlight::frontend
