#pragma once

#include "lowering/tracing/tracer.h"

// Python's arithmetic on bools, ints and floats. Where Python would raise, or an int would leave 64
// bits, a check fails.
//
// This restates ir/arithmetic.h, and cannot call it: it computes nothing, but writes the primitives that
// will. tests/lowering/test_numbers.py holds it to Python too.

namespace rushlight::lowering {

/// For the binary arithmetic and the comparisons.
Operand number_binary(Tracer& tracer, ir::Op op, const Operand& left, const Operand& right);
/// For Neg, Pos and Invert.
Operand number_unary(Tracer& tracer, ir::Op op, const Operand& x);
/// A `py::builtin` of numbers.
Operand number_builtin(Tracer& tracer, std::string_view name, std::span<const Operand> arguments);
/// `a if condition else b`
Operand number_select(Tracer& tracer, Node* condition, const Operand& a, const Operand& b);
/// As a double, which must be exact.
Node* exact_real(Tracer& tracer, const Operand& x);

// These round as both Python and torch do. An int divisor is not zero.
Node* floor_quotient(Builder& b, Node* x, Node* y);
Node* floor_remainder(Builder& b, Node* x, Node* y);
Node* is_finite(Builder& b, Node* x);

}  // namespace rushlight::lowering
