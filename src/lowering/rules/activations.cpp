// The activations that take a string or a dimension, or that check a setting, so that no formula states them.

#include <numbers>

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/term.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

Node* gelu(const Call& call, const Nodes& operands) {
  const Term x(call.b, operands[0]);
  const std::string& form = call["approximate"].text;
  require(!call.has("approximate") || form == "none" || form == "tanh", "its approximation is unknown");
  const Term gate = form == "tanh"
                        ? tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * (x * x * x)))
                        : apply(Prim::RoughErf, x * (std::numbers::sqrt2 / 2));
  return (x * 0.5 * (1 + gate)).node;
}

/// x * sigmoid(gate)
Node* gated(const Call& call, const Nodes& halves) {
  const Term x(call.b, halves[0]);
  const Term gate(call.b, halves[1]);
  Node* value = (plain(x) / (1 + exp(-plain(gate)))).node;
  if (!x.node->is_tracked() && !gate.node->is_tracked()) return value;
  return call.b.differentiate_as(value, (x * logistic(gate)).node);
}

Node* celu(const Call& call, const Nodes& operands) {
  const Term x(call.b, operands[0]);
  const Term alpha(call.b, call.number("alpha", x.node, 1));
  call.tracer.check((alpha != 0).node, Status::BadValue);
  const Term value = where(x > 0, plain(x), expm1(plain(x) / alpha) * alpha);
  if (!x.node->is_tracked()) return value.node;
  return call.b.differentiate_as(value.node, where(x > 0, x, exp(where(x > 0, 0, x) / alpha) * alpha).node);
}

Node* softshrink(const Call& call, const Nodes& operands) {
  const Term x(call.b, operands[0]);
  const Term width(call.b, rounded_setting(call, "lambd", call.tensor("input")->element, 0.5));
  call.tracer.check((width >= 0).node, Status::BadValue);
  return where(abs(x) <= width, 0, x - copysign(width, plain(x))).node;
}

Node* logit(const Call& call, const Nodes& operands) {
  Term x(call.b, operands[0]);
  if (call.has("eps")) {
    const Element given = call.tensor("input")->element;
    const Element own = is_float(given) ? given : default_float(call.tracer);
    const Term low(call.b, rounded_setting(call, "eps", own, 0));
    const Term high = like(x, {call.b, call.b.cast((1 - low).node, own)});
    x = where(low < 0, x, where(x < low, low, where(x > high, high, x)));
  }
  const Term value = log(plain(x) / (1 - plain(x)));
  // Outside its range, eager's slope is NaN.
  return x.node->is_tracked()
             ? call.b.differentiate_as(value.node, (2 * (log(sqrt(x)) - log(sqrt(1 - x)))).node)
             : value.node;
}

Rule activation(std::string_view name, std::string_view parameters, Takes takes, const Formula& formula) {
  return {name, parameters, [=](const Call& call) {
            return broadcast_and_apply(call, std::array{Operand::of(call.tensor("input"))}, takes, formula);
          }};
}

Operand glu(const Call& call) {
  const TensorRef& x = call.tensor("input");
  const int axis = call.axis("dim", x->rank(), -1);
  Node* half = call.tracer.settle(call.b.div(x->shape[axis], call.b.integer(2)));
  call.tracer.unify(call.b.add(half, half), x->shape[axis]);
  const Operand halves[] = {Operand::of(narrow(call.tracer, x, axis, call.b.integer(0), half)),
                            Operand::of(narrow(call.tracer, x, axis, half, half))};
  return broadcast_and_apply(call, halves, Takes::Floats, gated);
}

}  // namespace

Rules activation_rules() {
  return {
      activation("gelu", "input * approximate", Takes::Floats, gelu),
      activation("celu", "input alpha?", Takes::Floats, celu),
      activation("softshrink", "input lambd?", Takes::Floats, softshrink),
      activation("logit", "input eps?", Takes::AsFloats, logit),
      {"glu", "input dim?", glu},
  };
}

}  // namespace rushlight::lowering
