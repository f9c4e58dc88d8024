#pragma once

#include <cmath>

#include "lowering/tracing/operand.h"

// The language of the formulas in operators/rows/pointwise.def: C++ expressions that build primitives.

namespace rushlight::lowering::formula {

/// A node, or a literal that takes the element type of the node that it meets.
struct Term {
  Term(Builder& builder, Node* node) : builder(&builder), node(node) {}
  Term(double literal) : literal(literal) {}

  Builder* builder = nullptr;
  Node* node = nullptr;
  double literal = 0;
};

/// `x` in the element type of `model`, which is a node.
inline Term like(Term model, Term x) {
  Builder& b = *model.builder;
  return {b, x.node == nullptr ? b.like(model.node, x.literal) : b.cast(x.node, model.node->element)};
}

inline Term apply(Prim prim, Term x) { return {*x.builder, x.builder->apply(prim, {x.node})}; }

inline Term apply(Prim prim, Term x, Term y) {
  if (x.node == nullptr) x = like(y, x);
  if (y.node == nullptr) y = like(x, y);
  return {*x.builder, x.builder->apply(prim, {x.node, y.node})};
}

inline Term operator-(Term x) { return apply(Prim::Neg, x); }
inline Term operator+(Term x, Term y) { return apply(Prim::Add, x, y); }
inline Term operator-(Term x, Term y) { return apply(Prim::Sub, x, y); }
inline Term operator*(Term x, Term y) { return apply(Prim::Mul, x, y); }
inline Term operator/(Term x, Term y) { return apply(Prim::Div, x, y); }

inline Term operator==(Term x, Term y) { return apply(Prim::Eq, x, y); }
inline Term operator!=(Term x, Term y) { return apply(Prim::Ne, x, y); }
inline Term operator<(Term x, Term y) { return apply(Prim::Lt, x, y); }
inline Term operator<=(Term x, Term y) { return apply(Prim::Le, x, y); }
inline Term operator>(Term x, Term y) { return y < x; }
inline Term operator>=(Term x, Term y) { return y <= x; }

// Bitwise, so logical for bools.
inline Term operator~(Term x) { return apply(Prim::Not, x); }
inline Term operator&(Term x, Term y) { return apply(Prim::And, x, y); }
inline Term operator|(Term x, Term y) { return apply(Prim::Or, x, y); }
inline Term operator^(Term x, Term y) { return apply(Prim::Xor, x, y); }

// Each is the primitive of its name.
inline Term abs(Term x) { return apply(Prim::Abs, x); }
inline Term sqrt(Term x) { return apply(Prim::Sqrt, x); }
inline Term exp(Term x) { return apply(Prim::Exp, x); }
inline Term expm1(Term x) { return apply(Prim::Expm1, x); }
inline Term log(Term x) { return apply(Prim::Log, x); }
inline Term log1p(Term x) { return apply(Prim::Log1p, x); }
inline Term log2(Term x) { return apply(Prim::Log2, x); }
inline Term log10(Term x) { return apply(Prim::Log10, x); }
inline Term erf(Term x) { return apply(Prim::Erf, x); }
inline Term sin(Term x) { return apply(Prim::Sin, x); }
inline Term cos(Term x) { return apply(Prim::Cos, x); }
inline Term tan(Term x) { return apply(Prim::Tan, x); }
inline Term asin(Term x) { return apply(Prim::Asin, x); }
inline Term acos(Term x) { return apply(Prim::Acos, x); }
inline Term atan(Term x) { return apply(Prim::Atan, x); }
inline Term sinh(Term x) { return apply(Prim::Sinh, x); }
inline Term cosh(Term x) { return apply(Prim::Cosh, x); }
inline Term tanh(Term x) { return apply(Prim::Tanh, x); }
inline Term logistic(Term x) { return apply(Prim::Logistic, x); }
inline Term softplus(Term x) { return apply(Prim::Softplus, x); }
inline Term max(Term x, Term y) { return apply(Prim::Max, x, y); }
inline Term min(Term x, Term y) { return apply(Prim::Min, x, y); }
inline Term pow(Term x, Term y) { return apply(Prim::Pow, x, y); }
inline Term atan2(Term x, Term y) { return apply(Prim::Atan2, x, y); }
inline Term copysign(Term x, Term y) { return apply(Prim::CopySign, x, y); }

// These leave ints as they are.
inline Term rounded(Prim prim, Term x) { return is_float(x.node->element) ? apply(prim, x) : x; }
inline Term floor(Term x) { return rounded(Prim::Floor, x); }
inline Term ceil(Term x) { return rounded(Prim::Ceil, x); }
inline Term trunc(Term x) { return rounded(Prim::Trunc, x); }
inline Term round(Term x) { return rounded(Prim::Round, x); }

inline Term is_nan(Term x) { return apply(Prim::Ne, x, x); }
inline Term is_not_nan(Term x) { return apply(Prim::Eq, x, x); }
inline Term is_infinite(Term x) { return abs(x) == INFINITY; }

inline Term where(Term condition, Term x, Term y) {
  if (x.node == nullptr) x = like(y, x);
  if (y.node == nullptr) y = like(x, y);
  return {*x.builder, x.builder->where(condition.node, x.node, y.node)};
}

/// A count that is negative, or is the width or more, shifts every bit out.
inline Term shifted(Prim prim, Term x, Term count) {
  const Element element = x.node->element;
  const Term fits = (count >= 0) & (count < 8 * info(element).bytes);
  const Term wide = {*x.builder, x.builder->cast(x.node, std::max(element, Element::Int32))};
  const Term rest = prim == Prim::ShiftRight ? -like(x, x < 0) : like(x, 0);
  return where(fits, like(x, apply(prim, wide, like(wide, count))), rest);
}

/// The value of `x`, with no derivative.
inline Term plain(Term x) { return {*x.builder, plain_of(x.node)}; }

/// `x`, clamped. Its slope is 0 at the bounds.
inline Term between(Term x, Term low, Term high) {
  const Term value = min(max(plain(x), low), high);
  if (!x.node->is_tracked()) return value;
  return {*x.builder,
          x.builder->gate(value.node, x.node, (~((x <= low) | (high <= x))).node, /*kinked=*/true)};
}

/// A stand-in that leaves a call whose operands require grad to the interpreter.
[[noreturn]] inline Term no_derivative() { throw Unsupported("its derivative is not decomposed"); }

}  // namespace rushlight::lowering::formula
