#include <cmath>
#include <numbers>

#include "lowering/numbers.h"
#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

/// The element type that an operator computes in, given that of its operands.
enum class Takes : uint8_t {
  Any,
  /// Not bools.
  Numbers,
  /// Not floats.
  Bits,
  Floats,
  /// Any, with ints and bools made floats.
  AsFloats,
  AsBools,
};

/// Its second argument is the operands, in one shape and element type.
using Formula = std::function<Node*(const Call&, const Nodes&)>;

Element computing_type(const Call& call, std::span<const Operand> operands, Takes takes) {
  const Element element = result_type(call.tracer, operands);
  const bool accepted = takes == Takes::Numbers ? element != Element::Bool
                        : takes == Takes::Bits  ? !is_float(element)
                                                : takes != Takes::Floats || is_float(element);
  require(accepted, "it is not decomposed for this dtype");
  if (takes == Takes::AsBools) return Element::Bool;
  return takes == Takes::AsFloats && !is_float(element) ? default_float(call.tracer) : element;
}

/// The first `conditions` operands are bool tensors that take no part in promotion. Unless `wraps_numbers`,
/// eager takes a number as a setting, and not as a tensor that has a say in the result's strides.
Operand broadcast_and_apply(const Call& call, std::span<const Operand> operands, Takes takes,
                            const Formula& formula, bool wraps_numbers = true, size_t conditions = 0) {
  const Element element = computing_type(call, operands.subspan(conditions), takes);
  const Element common = takes == Takes::AsBools ? result_type(call.tracer, operands) : element;
  Shape shape;
  std::vector<TensorRef> tensors;
  for (const Operand& operand : operands) {
    if (operand.number != nullptr) continue;
    const bool is_converted = tensor_of(operand)->element != common && &operand >= &operands[conditions];
    // Eager converts an operand into a dense copy first, whose strides then decide the result's.
    tensors.push_back(is_converted ? laid_out(operand.tensor->shape, strides_like(call.b, operand.tensor))
                                   : operand.tensor);
    shape = call.tracer.broadcast_shapes(shape, operand.tensor->shape);
  }
  Builder& b = call.b;
  Nodes values;
  for (const Operand& operand : operands) {
    const Element own = values.size() < conditions ? Element::Bool : element;
    Node* value = operand.tensor ? b.cast(call.tracer.read(*operand.tensor), own)
                                 : convert_number(call.tracer, operand, own);
    value = b.cast(value, working_type(own));
    values.push_back(operand.tensor ? b.broadcast(value, shape) : value);
  }
  Node* result = formula(call, values);
  if (element == Element::BFloat16 && is_float(result->element)) result = b.cast(result, element);
  const bool has_number = tensors.size() < operands.size() && wraps_numbers;
  return call.strided_result(b.broadcast(result, shape), pointwise_strides(b, shape, tensors, has_number));
}

Operand made_contiguous(const Call& call, const Operand& result) {
  return call.result(call.tracer.read(*result.tensor));
}

/// The first `arity` parameters are the operands. Of those, the ones from `tensors` on may be numbers.
Rule pointwise(std::string_view names, std::string_view parameters, size_t arity, size_t tensors, Takes takes,
               Formula formula) {
  return {names, parameters, Rule::kHasInPlace, [=](const Call& call) {
            for (size_t i = 0; i < tensors && !call.is_syntax; ++i) call.tensor(i);
            return broadcast_and_apply(call, std::span(call.arguments).first(arity), takes, formula);
          }};
}

Rule unary(std::string_view names, Takes takes, Node* (*formula)(Builder&, Node*)) {
  return pointwise(names, "input", 1, 1, takes,
                   [=](const Call& call, const Nodes& x) { return formula(call.b, x[0]); });
}

Rule binary(std::string_view names, size_t tensors, Takes takes, Node* (*formula)(Builder&, Node*, Node*)) {
  return pointwise(names, "input other", 2, tensors, takes,
                   [=](const Call& call, const Nodes& x) { return formula(call.b, x[0], x[1]); });
}

Rule activation(std::string_view names, std::string_view parameters,
                Node* (*formula)(const Call&, Builder&, Node*)) {
  return pointwise(names, parameters, 1, 1, Takes::Floats,
                   [=](const Call& call, const Nodes& x) { return formula(call, call.b, x[0]); });
}

template <Prim kPrim>
Node* of_one(Builder& b, Node* x) {
  return b.apply(kPrim, {x});
}
template <Prim kPrim>
Node* of_two(Builder& b, Node* x, Node* y) {
  return b.apply(kPrim, {x, y});
}
template <Prim kPrim>
Node* swapped(Builder& b, Node* x, Node* y) {
  return b.apply(kPrim, {y, x});
}
template <Prim kPrim>
Node* rounded(Builder& b, Node* x) {
  return is_float(x->element) ? b.apply(kPrim, {x}) : x;
}

Node* negative(Builder& b, Node* x) { return b.apply(Prim::Neg, {x}); }
Node* exp(Builder& b, Node* x) { return b.apply(Prim::Exp, {x}); }
Node* reciprocal(Builder& b, Node* x) { return b.div(b.like(x, 1), x); }
Node* rsqrt(Builder& b, Node* x) { return reciprocal(b, b.apply(Prim::Sqrt, {x})); }
/// The slope of 1 / (x * x) would pass through x^-4, which overflows long before x^-3 does.
Node* inverse_square(Builder& b, Node* x) {
  Node* value = reciprocal(b, b.mul(plain_of(x), plain_of(x)));
  return x->is_tracked() ? b.differentiate_as(value, b.mul(reciprocal(b, x), reciprocal(b, x))) : value;
}
/// x * sigmoid(gate)
Node* gated(Builder& b, Node* x, Node* gate) {
  Node* value = b.div(plain_of(x), b.add(b.like(x, 1), exp(b, negative(b, plain_of(gate)))));
  if (!x->is_tracked() && !gate->is_tracked()) return value;
  return b.differentiate_as(value, b.mul(x, b.apply(Prim::Logistic, {gate})));
}
/// Its slope is 0 at the bounds.
Node* between(Builder& b, Node* x, Node* low, Node* high) {
  Node* value = b.min(b.max(plain_of(x), low), high);
  return x->is_tracked() ? b.gate(value, x, b.invert(b.either(b.le(x, low), b.le(high, x))), true) : value;
}
Node* relu(Builder& b, Node* x) {
  Node* value = b.max(plain_of(x), b.like(x, 0));
  return x->is_tracked() ? b.gate(value, x, b.invert(b.le(x, b.like(x, 0))), true) : value;
}
Node* kinked(Builder& b, Node* x) { return x->is_tracked() ? b.differentiate_as(x, x, true) : x; }
Node* is_positive(Builder& b, Node* x) { return b.lt(b.like(x, 0), x); }
Node* is_infinite(Builder& b, Node* x) { return b.eq(b.apply(Prim::Abs, {x}), b.like(x, INFINITY)); }
Node* relu6_of_plus_3(Builder& b, Node* x) {
  return between(b, b.add(x, b.like(x, 3)), b.like(x, 0), b.like(x, 6));
}

Node* add(const Call& call, const Nodes& x) {
  if (x[0]->element != Element::Bool) return call.b.add(x[0], call.b.mul(x[1], call.number(2, x[0], 1)));
  require(!call.has(2), "it scales bools");
  return call.b.either(x[0], x[1]);
}

Node* subtract(const Call& call, const Nodes& x) {
  for (const Operand& operand : std::span(call.arguments).first(2)) {
    require(operand.kind != Kind::Bool && (!operand.tensor || operand.tensor->element != Element::Bool),
            "it subtracts bools");
  }
  return call.b.sub(x[0], call.b.mul(x[1], call.number(2, x[0], 1)));
}

/// Operand `i`. As a factor, a number or a tensor with no dimensions is not rounded to bfloat16.
Node* unrounded(const Call& call, const Nodes& x, size_t i) {
  const Operand& factor = call.arguments[i];
  if (factor.number != nullptr) return convert_number(call.tracer, factor, x[i]->element);
  const bool is_rounded = factor.tensor->rank() == 0 && factor.tensor->element != Element::BFloat16 &&
                          result_type(call.tracer, std::span(call.arguments).first(2)) == Element::BFloat16;
  return is_rounded ? call.b.cast(call.read(i), x[i]->element) : x[i];
}

Node* quotient(const Call& call, const Nodes& x) {
  Builder& b = call.b;
  if (call.arguments[0].tensor) return b.div(x[0], unrounded(call, x, 1));
  // Tensor.__rtruediv__ multiplies by the reciprocal.
  Node* inverse = reciprocal(b, x[1]);
  if (call.tensor(1)->element == Element::BFloat16)
    inverse = b.cast(b.cast(inverse, Element::BFloat16), x[1]->element);
  return b.mul(inverse, unrounded(call, x, 0));
}

Node* multiply(const Call& call, const Nodes& x) {
  return x[0]->element == Element::Bool ? call.b.both(x[0], x[1]) : call.b.mul(x[0], unrounded(call, x, 1));
}

Formula dividing(Node* (*formula)(Builder&, Node*, Node*)) {
  return [=](const Call& call, const Nodes& x) {
    require(!x[0]->is_tracked() && !x[1]->is_tracked(), "its derivative is not decomposed");
    require(result_type(call.tracer, std::span(call.arguments).first(2)) != Element::BFloat16,
            "it is not decomposed for this dtype");
    if (!is_float(x[0]->element)) call.tracer.check(call.b.ne(x[1], call.b.like(x[1], 0)));
    return formula(call.b, x[0], x[1]);
  };
}

Operand divide(const Call& call) {
  const auto operands = std::span(call.arguments).first(2);
  if (!call.is_syntax) call.tensor(0);
  if (!call.has(2)) return broadcast_and_apply(call, operands, Takes::AsFloats, quotient);
  const std::string& mode = call.arguments[2].text;
  require(mode == "floor" || mode == "trunc", "its rounding mode is unknown");
  const auto truncated = [](Builder& b, Node* x, Node* y) { return rounded<Prim::Trunc>(b, b.div(x, y)); };
  return broadcast_and_apply(call, operands, Takes::Numbers,
                             dividing(mode == "floor" ? floor_quotient : +truncated));
}

Node* raise(const Call& call, const Nodes& operands) {
  Builder& b = call.b;
  Node* x = operands[0];
  Node* exponent = operands[1];
  if (call.arguments[1].number != nullptr && exponent->invariant) {
    const auto is = [&](double value) { return b.decide(b.eq(exponent, b.like(x, value))); };
    if (is(2)) return b.mul(x, x);
    if (is(3)) return b.mul(b.mul(x, x), x);
    if (is(1)) return x;
    if (is(0)) return b.like(x, 1);
    require(is_float(x->element), "it is not decomposed for this dtype");
    if (is(0.5)) return b.apply(Prim::Sqrt, {x});
    if (is(-0.5)) return rsqrt(b, x);
    if (is(-1)) return reciprocal(b, x);
    if (is(-2)) return inverse_square(b, x);
    if (is(4)) return b.mul(b.mul(x, x), b.mul(x, x));
  }
  require(is_float(x->element), "it is not decomposed for this dtype");
  return b.apply(Prim::Pow, {x, exponent});
}

Operand power(const Call& call) {
  if (!call.is_syntax) call.tensor(0);
  const Operand result = broadcast_and_apply(call, call.arguments, Takes::Numbers, raise, false);
  return call.arguments[0].tensor ? result : made_contiguous(call, result);
}

/// `low` and `high` are the places of the bounds among the arguments, or 0.
Operand clamp(const Call& call, size_t low, size_t high) {
  std::vector<Operand> operands = {Operand::of(call.tensor(0))};
  const bool has_low = low != 0 && call.has(low);
  const bool has_high = high != 0 && call.has(high);
  if (has_low) operands.push_back(call.arguments[low]);
  if (has_high) operands.push_back(call.arguments[high]);
  require(operands.size() > 1 && (operands[1].kind == Kind::Tensor) == (operands.back().kind == Kind::Tensor),
          "its bounds are of different sorts");
  require(call.tensor(0)->element != Element::Bool, "it is not decomposed for this dtype");
  return broadcast_and_apply(
      call, operands, Takes::Numbers,
      [&](const Call& call, const Nodes& x) {
        Builder& b = call.b;
        require(!x[1]->is_tracked() && !x.back()->is_tracked(), "its bounds require grad");
        Node* value = has_low ? b.max(plain_of(x[0]), x[1]) : plain_of(x[0]);
        if (has_high) value = b.min(value, x.back());
        if (!x[0]->is_tracked()) return value;
        const double slope = call.tracer.clamp_slope_at_bound(operands[1].kind == Kind::Tensor);
        if (slope == 1) return b.gate(value, x[0], b.eq(value, x[0]));
        Node* inside = b.both(has_low ? b.lt(x[1], x[0]) : b.boolean(true),
                              has_high ? b.lt(x[0], x.back()) : b.boolean(true));
        if (slope == 0) return b.gate(value, x[0], inside);
        if (has_low && has_high) call.tracer.check(b.lt(x[1], x[2]));
        Node* at_bound = b.where(b.eq(value, x[0]), b.mul(x[0], b.like(value, slope)), value);
        return b.differentiate_as(value, b.where(inside, x[0], at_bound));
      },
      false);
}

Node* choose(const Call& call, const Nodes& x) { return call.b.where(x[0], x[1], x[2]); }

Operand where(const Call& call) {
  std::vector<Operand> operands = call.arguments;
  if (call.method) std::swap(operands[0], operands[1]);
  require(tensor_of(operands[0])->element == Element::Bool, "its condition is not of bools");
  return broadcast_and_apply(call, operands, Takes::Any, choose, true, 1);
}

Operand masked_fill(const Call& call) {
  require(call.tensor(1)->element == Element::Bool, "its mask is not of bools");
  const Shape shape = call.tracer.broadcast_shapes(call.tensor(0)->shape, call.tensor(1)->shape);
  Node* value = convert_number(call.tracer, call.arguments[2], call.tensor(0)->element);
  return call.result(
      call.b.where(call.b.broadcast(call.read(1), shape), value, call.b.broadcast(call.read(0), shape)));
}

Node* gelu(const Call& call, Builder& b, Node* x) {
  const std::string& form = call.arguments[1].text;
  require(!call.has(1) || form == "none" || form == "tanh", "its approximation is unknown");
  Node* gate = nullptr;
  if (form == "tanh") {
    Node* cubic = b.add(x, b.mul(b.like(x, 0.044715), b.mul(b.mul(x, x), x)));
    gate = b.apply(Prim::Tanh, {b.mul(b.like(x, std::numbers::sqrt2 * std::numbers::inv_sqrtpi), cubic)});
  } else {
    gate = b.apply(Prim::Erf, {b.mul(x, b.like(x, std::numbers::sqrt2 / 2))});
  }
  return b.mul(b.mul(x, b.like(x, 0.5)), b.add(b.like(x, 1), gate));
}

Node* softplus(const Call& call, Builder& b, Node* x) {
  Node* beta = call.number(1, x, 1);
  Node* scaled = b.mul(x, beta);
  return b.where(b.lt(call.number(2, x, 20), scaled), x, b.div(b.apply(Prim::Softplus, {scaled}), beta));
}

Node* lerp(const Call& call, const Nodes& x) {
  Builder& b = call.b;
  for (const Operand& operand : call.arguments)
    require(!operand.tensor || operand.tensor->element == call.tensor(0)->element, "its dtypes differ");
  Node* weight = unrounded(call, x, 2);
  Node* near_start = b.lt(b.apply(Prim::Abs, {weight}), b.like(x[0], 0.5));
  return b.add(b.mul(b.where(near_start, weight, b.sub(weight, b.like(x[0], 1))), b.sub(x[1], x[0])),
               b.where(near_start, x[0], x[1]));
}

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
                 b.add(b.max(x, y), b.apply(Prim::Log1p, {exp(b, negative(b, gap))})));
}

/// In doubles, in which the squares of floats neither overflow nor vanish.
Node* hypotenuse(Builder& b, Node* x, Node* y) {
  require(x->element == Element::Float32, "it is not decomposed for this dtype");
  const auto square = [&](Node* side) {
    return b.mul(b.cast(side, Element::Float64), b.cast(side, Element::Float64));
  };
  return b.where(b.either(is_infinite(b, x), is_infinite(b, y)), b.like(x, INFINITY),
                 b.cast(b.apply(Prim::Sqrt, {b.add(square(x), square(y))}), x->element));
}

Node* log_sigmoid(Builder& b, Node* x) {
  if (x->is_tracked())
    return b.differentiate_as(log_sigmoid(b, x->plain),
                              negative(b, b.apply(Prim::Softplus, {negative(b, x)})));
  return b.sub(b.min(x, b.like(x, 0)), b.apply(Prim::Softplus, {negative(b, b.apply(Prim::Abs, {x}))}));
}

/// `isinf` or `isfinite`, with the strides of the operators that eager spells them in.
Operand classify(const Call& call, bool finite) {
  Builder& b = call.b;
  const Shape& shape = call.tensor(0)->shape;
  const TensorRef plain = laid_out(shape, pointwise_strides(b, shape, {&call.tensor(0), 1}, false));
  const TensorRef parts[] = {plain, laid_out(shape, pointwise_strides(b, shape, {&plain, 1}, true))};
  Node* x = b.cast(call.read_floats(0), working_type(call.tensor(0)->element));
  return finite ? call.strided_result(is_finite(b, x), pointwise_strides(b, shape, parts, false))
                : call.strided_result(is_infinite(b, x), parts[1]->strides);
}

Node* elu(const Call& call, Builder& b, Node* x) {
  Node* curve = b.apply(Prim::Expm1, {plain_of(x)});
  if (x->is_tracked()) {
    // The slope of expm1 is its value plus 1, which vanishes. The arm that is not taken needs a finite one.
    curve = b.differentiate_as(curve, exp(b, b.where(is_positive(b, x), b.like(x, 0), x)));
  }
  return b.where(is_positive(b, x), x, b.mul(curve, call.number(1, x, 1)));
}

Operand glu(const Call& call) {
  const TensorRef& x = call.tensor(0);
  const int axis = call.axis(1, x->rank(), -1);
  Node* half = call.tracer.settle(call.b.div(x->shape[axis], call.b.integer(2)));
  call.tracer.unify(call.b.add(half, half), x->shape[axis]);
  const Operand halves[] = {Operand::of(narrow(call.tracer, x, axis, call.b.integer(0), half)),
                            Operand::of(narrow(call.tracer, x, axis, half, half))};
  return broadcast_and_apply(call, halves, Takes::Floats,
                             [](const Call& call, const Nodes& x) { return gated(call.b, x[0], x[1]); });
}

/// `map_`, `map2_` and `apply_`. The function sees Python numbers.
Operand map_elements(const Call& call) {
  Tracer& tracer = call.tracer;
  const TensorRef& self = call.tensor(0);
  std::vector<Operand> elements;
  for (const Operand& operand : std::span(call.arguments).first(call.arguments.size() - 1)) {
    const TensorRef& tensor = tensor_of(operand);
    require(tensor->element == self->element, "its dtypes differ");
    require(!tracer.requires_grad(*tensor), "a tensor requires grad");
    tracer.forbid_partial_overlap(*self, *tensor);
    const Element wide = is_float(self->element)          ? Element::Float64
                         : self->element == Element::Bool ? Element::Bool
                                                          : Element::Int64;
    elements.push_back(Operand::of(tracer.stretch(call.b.cast(tracer.read(*tensor), wide), self->shape)));
  }
  const Operand result = tracer.apply_to_elements(call.arguments.back(), std::move(elements));
  require(result.number != nullptr && (is_float(self->element) || result.kind == Kind::Bool ||
                                       (result.kind == Kind::Int && self->element != Element::Bool)),
          "its function gives another kind than the tensor holds");
  Node* value = is_float(self->element)
                    ? call.b.cast(call.b.cast(result.number, Element::Float64), self->element)
                    : convert_number(tracer, result, self->element);
  tracer.write(self, call.b.broadcast(value, self->shape));
  return call.arguments[0];
}

}  // namespace

Rules pointwise_rules() {
  using enum Takes;
  using B = Builder&;
  using C = const Call&;
  return {
      pointwise("add", "input other * alpha", 2, 1, Any, add),
      pointwise("sub subtract", "input other * alpha", 2, 1, Numbers, subtract),
      pointwise("mul multiply", "input other", 2, 1, Any, multiply),
      {"div divide", "input other * rounding_mode", Rule::kHasInPlace, divide},
      pointwise("true_divide", "input other", 2, 1, AsFloats, quotient),
      pointwise("floor_divide", "input other", 2, 1, Numbers, dividing(floor_quotient)),
      pointwise("remainder", "input other", 2, 1, Numbers, dividing(floor_remainder)),
      pointwise("fmod", "input other", 2, 1, Numbers, dividing(of_two<Prim::Rem>)),
      {"pow", "input exponent", Rule::kHasInPlace, power},
      binary("maximum", 2, Any, of_two<Prim::Max>),
      binary("minimum", 2, Any, of_two<Prim::Min>),
      binary("atan2 arctan2", 2, AsFloats, of_two<Prim::Atan2>),
      binary("hypot", 2, Floats, hypotenuse),
      binary("copysign", 1, AsFloats, of_two<Prim::CopySign>),
      binary("logaddexp", 2, Floats, logaddexp),
      binary("xlogy", 1, AsFloats,
             [](B b, Node* x, Node* y) {
               require(!x->is_tracked() && !y->is_tracked(), "its derivative is not decomposed");
               return b.where(b.both(b.eq(x, b.like(x, 0)), b.eq(y, y)), b.like(x, 0),
                              b.mul(x, b.apply(Prim::Log, {y})));
             }),
      {"lerp", "input end weight", Rule::kHasInPlace,
       [](C c) {
         require(c.tensor(0)->element == c.tensor(1)->element, "its dtypes differ");
         return broadcast_and_apply(c, c.arguments, Floats, lerp, false);
       }},
      pointwise("addcmul", "input tensor1 tensor2 * value", 3, 3, Floats,
                [](C c, const Nodes& x) {
                  return c.b.add(x[0], c.b.mul(c.b.mul(x[1], c.number(3, x[0], 1)), x[2]));
                }),
      {"clamp clip", "input min? max?", Rule::kHasInPlace, [](C c) { return clamp(c, 1, 2); }},
      {"clamp_min", "input min", Rule::kHasInPlace, [](C c) { return clamp(c, 1, 0); }},
      {"clamp_max", "input max", Rule::kHasInPlace, [](C c) { return clamp(c, 0, 1); }},
      {"where", "condition input other", Rule::kArithmetic, where},
      {"masked_fill", "input mask value", Rule::kHasInPlace, masked_fill},

      binary("eq", 1, Any, of_two<Prim::Eq>),
      binary("ne not_equal", 1, Any, of_two<Prim::Ne>),
      binary("lt less", 1, Any, of_two<Prim::Lt>),
      binary("le less_equal", 1, Any, of_two<Prim::Le>),
      binary("gt greater", 1, Any, swapped<Prim::Lt>),
      binary("ge greater_equal", 1, Any, swapped<Prim::Le>),
      binary("bitwise_and __and__", 1, Bits, of_two<Prim::And>),
      binary("bitwise_or __or__", 1, Bits, of_two<Prim::Or>),
      binary("bitwise_xor __xor__", 1, Bits, of_two<Prim::Xor>),
      unary("bitwise_not", Bits, of_one<Prim::Not>),
      binary("logical_and", 2, AsBools, of_two<Prim::And>),
      binary("logical_or", 2, AsBools, of_two<Prim::Or>),
      binary("logical_xor", 2, AsBools, of_two<Prim::Xor>),
      unary("logical_not", AsBools, of_one<Prim::Not>),
      unary("isnan", Any, [](B b, Node* x) { return b.ne(x, x); }),
      {"isinf", "input", Rule::kArithmetic, [](C c) { return classify(c, false); }},
      {"isfinite", "input", Rule::kArithmetic, [](C c) { return classify(c, true); }},

      unary("neg negative", Numbers, negative),
      unary("abs absolute", Numbers, [](B b, Node* x) { return kinked(b, b.apply(Prim::Abs, {x})); }),
      unary("sign sgn", Numbers,
            [](B b, Node* x) {
              return b.sub(b.cast(is_positive(b, x), x->element), b.cast(b.lt(x, b.like(x, 0)), x->element));
            }),
      unary("square", Numbers, [](B b, Node* x) { return b.mul(x, x); }),
      unary("floor", Numbers, rounded<Prim::Floor>),
      unary("ceil", Numbers, rounded<Prim::Ceil>),
      unary("trunc fix", Numbers, rounded<Prim::Trunc>),
      unary("round", Numbers, rounded<Prim::Round>),
      unary("frac", Floats, [](B b, Node* x) { return b.sub(x, b.apply(Prim::Trunc, {x})); }),
      unary("reciprocal", AsFloats, reciprocal),
      unary("sqrt", AsFloats, of_one<Prim::Sqrt>),
      unary("rsqrt", AsFloats, rsqrt),
      unary("exp", AsFloats, exp),
      unary("expm1", AsFloats, of_one<Prim::Expm1>),
      unary("log", AsFloats, of_one<Prim::Log>),
      unary("log1p", AsFloats, of_one<Prim::Log1p>),
      unary("log2", AsFloats, of_one<Prim::Log2>),
      unary("log10", AsFloats, of_one<Prim::Log10>),
      unary("erf", AsFloats, of_one<Prim::Erf>),
      unary("sin", AsFloats, of_one<Prim::Sin>),
      unary("cos", AsFloats, of_one<Prim::Cos>),
      unary("tan", AsFloats, of_one<Prim::Tan>),
      unary("asin arcsin", AsFloats, of_one<Prim::Asin>),
      unary("acos arccos", AsFloats, of_one<Prim::Acos>),
      unary("atan arctan", AsFloats, of_one<Prim::Atan>),
      unary("sinh", AsFloats, of_one<Prim::Sinh>),
      unary("cosh", AsFloats, of_one<Prim::Cosh>),
      unary("tanh", AsFloats, of_one<Prim::Tanh>),

      unary("sigmoid", AsFloats, of_one<Prim::Logistic>),
      unary("relu", Numbers, relu),
      unary("relu6", Floats, [](B b, Node* x) { return between(b, x, b.like(x, 0), b.like(x, 6)); }),
      unary("silu", Floats, [](B b, Node* x) { return gated(b, x, x); }),
      unary("mish", Floats,
            [](B b, Node* x) { return b.mul(x, b.apply(Prim::Tanh, {b.apply(Prim::Softplus, {x})})); }),
      unary("hardsigmoid", Floats, [](B b, Node* x) { return b.div(relu6_of_plus_3(b, x), b.like(x, 6)); }),
      unary("hardswish", Floats,
            [](B b, Node* x) { return b.div(b.mul(x, relu6_of_plus_3(b, x)), b.like(x, 6)); }),
      {"log_sigmoid", "input", Rule::kArithmetic,
       [](C c) { return made_contiguous(c, unary("", Floats, log_sigmoid).apply(c)); }},
      activation("gelu", "input * approximate", gelu),
      activation("softplus", "input beta? threshold?", softplus),
      activation("hardtanh", "input min_val? max_val?",
                 [](C c, B b, Node* x) { return between(b, x, c.number(1, x, -1), c.number(2, x, 1)); }),
      activation("leaky_relu", "input negative_slope?",
                 [](C c, B b, Node* x) {
                   return kinked(b, b.where(is_positive(b, x), x, b.mul(x, c.number(1, x, 0.01))));
                 }),
      activation("elu", "input alpha?", elu),
      {"glu", "input dim?", Rule::kArithmetic, glu},

      {"apply_", "input callable", Rule::kArithmetic, map_elements},
      {"map_", "input other callable", Rule::kArithmetic, map_elements},
      {"map2_", "input x y callable", Rule::kArithmetic, map_elements},
  };
}

}  // namespace rushlight::primitives
