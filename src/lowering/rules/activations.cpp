// The activations that take a string or a dimension, so that no formula states them.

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
  using C = const Call&;
  return {
      {"gelu", "input * approximate",
       [](C c) { return broadcast_and_apply(c, {&c["input"], 1}, Takes::Floats, gelu); }},
      {"glu", "input dim?", glu},
  };
}

}  // namespace rushlight::lowering
