// The arithmetic that no formula states, as it turns on dtypes or on which operands are numbers.

#include <array>
#include <cmath>

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/special.h"
#include "lowering/rules/term.h"
#include "lowering/tracing/numbers.h"
#include "lowering/tracing/saving.h"

namespace rushlight::lowering {
namespace {

/// `input other`, of which the first may be a number only behind an operator of Python's.
Operand binary(const Call& call, Takes takes, const Formula& formula) {
  if (!call.is_syntax) call.tensor("input");
  return broadcast_and_apply(call, std::array{call["input"], call["other"]}, takes, formula);
}

Element promoted_type(const Call& call) {
  return result_type(call.tracer, std::span(call.arguments).first(2));
}

Node* reciprocal(Builder& b, Node* x) { return b.div(b.like(x, 1), x); }

/// The slope of 1 / (x * x) would pass through x^-4, which overflows long before x^-3 does.
Node* inverse_square(Builder& b, Node* x) {
  Node* value = reciprocal(b, b.mul(plain_of(x), plain_of(x)));
  return x->is_tracked() ? b.differentiate_as(value, b.mul(reciprocal(b, x), reciprocal(b, x))) : value;
}

/// The operand `name`, whose value is `x`. As a factor, a number or a tensor with no dimensions is not
/// rounded to 16 bits. CUDA does round such a tensor.
Node* unrounded(const Call& call, std::string_view name, Node* x) {
  const Operand& factor = call[name];
  if (factor.number != nullptr) return convert_number(call.tracer, factor, x->element);
  const bool is_rounded = factor.tensor->rank() == 0 && is_narrow_float(promoted_type(call));
  return is_rounded && !call.tracer.is_on_gpu ? call.b.cast(call.read(name), x->element) : x;
}

/// The two terms of a sum, the second times `alpha`. CUDA rounds no number among them to 16 bits.
Nodes scaled_terms(const Call& call, const Nodes& x) {
  if (!call.tracer.is_on_gpu)
    return {x[0], call.b.mul(x[1], rounded_setting(call, "alpha", promoted_type(call), 1))};
  return {unrounded(call, "input", x[0]),
          call.b.mul(unrounded(call, "other", x[1]), call.number("alpha", x[1], 1))};
}

Node* add(const Call& call, const Nodes& x) {
  if (x[0]->element != Element::Bool) return call.b.apply(Prim::Add, scaled_terms(call, x));
  require(!call.has("alpha"), "it scales bools");
  return call.b.either(x[0], x[1]);
}

Node* subtract(const Call& call, const Nodes& x) {
  for (const Operand& operand : {call["input"], call["other"]}) {
    require(operand.kind != Kind::Bool && (!operand.tensor || operand.tensor->element != Element::Bool),
            "it subtracts bools");
  }
  return call.b.apply(Prim::Sub, scaled_terms(call, x));
}

Node* quotient(const Call& call, const Nodes& x) {
  Builder& b = call.b;
  // CUDA multiplies by a number's reciprocal. The last bit shows once the quotient is rounded to a whole
  // number.
  if (call.tracer.is_on_gpu && call["other"].number != nullptr)
    return b.mul(x[0], b.cast(reciprocal(b, b.cast(call["other"].number, Element::Float64)), x[0]->element));
  if (call["input"].tensor) return b.div(x[0], unrounded(call, "other", x[1]));
  // Tensor.__rtruediv__ multiplies by the reciprocal.
  Node* inverse = reciprocal(b, x[1]);
  const Element own = call.tensor("other")->element;
  if (is_narrow_float(own)) inverse = b.cast(b.cast(inverse, own), x[1]->element);
  return b.mul(inverse, unrounded(call, "input", x[0]));
}

Node* multiply(const Call& call, const Nodes& x) {
  return x[0]->element == Element::Bool ? call.b.both(x[0], x[1])
                                        : call.b.mul(x[0], unrounded(call, "other", x[1]));
}

using Division = Node* (*)(Builder&, Node*, Node*);

/// With no derivative.
Node* divided(const Call& call, const Nodes& x, Division division) {
  if (!is_float(x[0]->element))
    call.tracer.check(call.b.ne(x[1], call.b.like(x[1], 0)), Status::DivisionByZero);
  return division(call.b, plain_of(x[0]), plain_of(x[1]));
}

/// A whole quotient's derivative is zero. In 16 bits, eager rounds on the way, and may be off by one.
Formula dividing(Division quotient) {
  return [=](const Call& call, const Nodes& x) {
    require(!is_narrow_float(promoted_type(call)), "it is not decomposed for this dtype");
    return divided(call, x, quotient);
  };
}

/// The remainder that goes with that quotient.
Formula remaining(Division remainder, Division quotient) {
  return [=](const Call& call, const Nodes& x) {
    Node* value = divided(call, x, remainder);
    if (!x[0]->is_tracked() && !x[1]->is_tracked()) return value;
    return call.b.differentiate_as(value, call.b.sub(x[0], call.b.mul(x[1], dividing(quotient)(call, x))));
  };
}

Node* floor_divide(const Call& call, const Nodes& x) {
  require(!x[0]->is_tracked() && !x[1]->is_tracked(), "its derivative is not decomposed");
  return dividing(floor_quotient)(call, x);
}

Node* truncated_quotient(Builder& b, Node* x, Node* y) { return formula::trunc({b, b.div(x, y)}).node; }
Node* truncated_remainder(Builder& b, Node* x, Node* y) { return b.apply(Prim::Rem, {x, y}); }

Operand divide(const Call& call) {
  if (!call.has("rounding_mode")) return binary(call, Takes::AsFloats, quotient);
  const std::string& mode = call["rounding_mode"].text;
  require(mode == "floor" || mode == "trunc", "its rounding mode is unknown");
  return binary(call, Takes::Numbers, dividing(mode == "floor" ? floor_quotient : truncated_quotient));
}

/// By squaring. The powers of an odd number repeat, and those of an even one vanish, within its width in
/// bits.
Node* raise_int(const Call& call, Node* x, Node* exponent) {
  constexpr int kBits = 6;
  Builder& b = call.b;
  Node* zero = b.like(x, 0);
  Node* one = b.like(x, 1);
  if (call["exponent"].number != nullptr) call.tracer.check(b.le(zero, exponent), Status::BadValue);
  Node* is_unit = b.le(b.apply(Prim::Abs, {x}), one);
  call.tracer.check(b.either(is_unit, b.lt(exponent, b.like(x, 1 << kBits))), Status::RarePath);
  Node* product = one;
  Node* square = x;
  for (int bit = 0; bit < kBits; ++bit, square = b.mul(square, square))
    product = b.where(b.eq(b.both(exponent, b.like(x, 1 << bit)), zero), product, b.mul(product, square));
  Node* vanishes =
      b.where(b.eq(x, zero), b.ne(exponent, zero), b.both(b.lt(exponent, zero), b.invert(is_unit)));
  return b.where(vanishes, zero, product);
}

Node* raise(const Call& call, const Nodes& operands) {
  Builder& b = call.b;
  Node* x = operands[0];
  Node* exponent = operands[1];
  if (call["exponent"].number != nullptr && exponent->invariant) {
    const auto is = [&](double value) { return b.decide(b.eq(exponent, b.like(x, value))); };
    if (is(2)) return b.mul(x, x);
    if (is(3)) return b.mul(b.mul(x, x), x);
    if (is(1)) return x;
    if (is(0)) return b.like(x, 1);
    if (!is_float(x->element)) return raise_int(call, x, exponent);
    if (is(0.5)) return b.apply(Prim::Sqrt, {x});
    if (is(-0.5)) return reciprocal(b, b.apply(Prim::Sqrt, {x}));
    if (is(-1)) return reciprocal(b, x);
    if (is(-2)) return inverse_square(b, x);
    if (is(4)) return b.mul(b.mul(x, x), b.mul(x, x));
  }
  return is_float(x->element) ? b.apply(Prim::Pow, {x, exponent}) : raise_int(call, x, exponent);
}

Operand power(const Call& call) {
  if (!call["exponent"].tensor) call.tensor("input");
  Operand result = broadcast_and_apply(call, call.arguments, Takes::Numbers, raise, Numbers::AreSettings);
  if (!call["input"].tensor) result = made_contiguous(call, result);
  if (call["exponent"].tensor) note_also_saved(call.tracer, *result.tensor);
  return result;
}

Node* interpolate(const Call& call, const Nodes& x) {
  Builder& b = call.b;
  for (const Operand& operand : call.arguments)
    require(!operand.tensor || operand.tensor->element == call.tensor("input")->element, "its dtypes differ");
  Node* weight = unrounded(call, "weight", x[2]);
  Node* near_start = b.lt(b.apply(Prim::Abs, {weight}), b.like(x[0], 0.5));
  return b.add(b.mul(b.where(near_start, weight, b.sub(weight, b.like(x[0], 1))), b.sub(x[1], x[0])),
               b.where(near_start, x[0], x[1]));
}

Operand lerp(const Call& call) {
  require(
      is_float(call.tensor("input")->element) && call.tensor("input")->element == call.tensor("end")->element,
      "it is decomposed for floats of one dtype only");
  return broadcast_and_apply(call, call.arguments, Takes::Floats, interpolate, Numbers::AreSettings);
}

Node* is_infinite(Builder& b, Node* x) { return formula::is_infinite({b, x}).node; }

Node* logaddexp(Builder& b, Node* x, Node* y) {
  if (x->is_tracked() || y->is_tracked()) {
    // From the larger, so that the small slope of the other is not the difference of two large ones.
    Node* high = b.where(b.lt(x, y), y, x);
    Node* low = b.where(b.lt(x, y), x, y);
    return b.differentiate_as(logaddexp(b, plain_of(x), plain_of(y)),
                              b.add(high, b.apply(Prim::Softplus, {b.sub(low, high)})));
  }
  Node* gap = b.apply(Prim::Abs, {b.sub(x, y)});
  return b.where(b.both(is_infinite(b, x), b.eq(x, y)), x,
                 b.add(b.max(x, y), b.apply(Prim::Log1p, {b.apply(Prim::Exp, {b.apply(Prim::Neg, {gap})})})));
}

/// Of floats in doubles, in which the squares of floats neither overflow nor vanish.
Node* hypotenuse(Builder& b, Node* x, Node* y) {
  if (x->element == Element::Float64) return formula::magnitude({b, x}, {b, y}).node;
  const auto square = [&](Node* side) {
    return b.mul(b.cast(side, Element::Float64), b.cast(side, Element::Float64));
  };
  return b.where(b.either(is_infinite(b, x), is_infinite(b, y)), b.like(x, INFINITY),
                 b.cast(b.apply(Prim::Sqrt, {b.add(square(x), square(y))}), x->element));
}

Operand of_two_tensors(const Call& call, Node* (*compute)(Builder&, Node*, Node*)) {
  call.tensor("other");
  return binary(call, Takes::Floats,
                [=](const Call& call, const Nodes& x) { return compute(call.b, x[0], x[1]); });
}

}  // namespace

Rules arithmetic_rules() {
  using C = const Call&;
  return {
      {"add", "input other * alpha", [](C c) { return binary(c, Takes::Any, add); }},
      {"sub", "input other * alpha", [](C c) { return binary(c, Takes::Numbers, subtract); }},
      {"mul", "input other", [](C c) { return binary(c, Takes::Any, multiply); }},
      {"div", "input other * rounding_mode", divide},
      {"true_divide", "input other", [](C c) { return binary(c, Takes::AsFloats, quotient); }},
      {"floor_divide", "input other", [](C c) { return binary(c, Takes::Numbers, floor_divide); }},
      {"remainder", "input other",
       [](C c) { return binary(c, Takes::Numbers, remaining(floor_remainder, floor_quotient)); }},
      {"fmod", "input other",
       [](C c) { return binary(c, Takes::Numbers, remaining(truncated_remainder, truncated_quotient)); }},
      {"pow", "input exponent", power},
      {"lerp", "input end weight", lerp},
      {"rsub", "input other alpha?",
       [](C c) {
         Call swapped = c;
         std::swap(swapped.arguments[0], swapped.arguments[1]);
         swapped.is_syntax = true;
         c.tensor("input");
         return binary(swapped, Takes::Numbers, subtract);
       }},
      {"hypot", "input other", [](C c) { return of_two_tensors(c, hypotenuse); }},
      {"logaddexp", "input other", [](C c) { return of_two_tensors(c, logaddexp); }},
  };
}

}  // namespace rushlight::lowering
