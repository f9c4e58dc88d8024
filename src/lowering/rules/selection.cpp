// Pointwise operators that choose among their operands, or test them.

#include <cmath>

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/term.h"
#include "lowering/tracing/numbers.h"
#include "primitives/float_format.h"

namespace rushlight::lowering {
namespace {

/// A bound may be None.
Operand clamp(const Call& call, const Operand& low, const Operand& high) {
  std::vector<Operand> operands = {Operand::of(call.tensor("input"))};
  const bool has_low = low.kind != Kind::None;
  const bool has_high = high.kind != Kind::None;
  if (has_low) operands.push_back(low);
  if (has_high) operands.push_back(high);
  require(operands.size() > 1 && (operands[1].kind == Kind::Tensor) == (operands.back().kind == Kind::Tensor),
          "its bounds are of different sorts");
  require(call.tensor("input")->element != Element::Bool, "it is not decomposed for this dtype");
  return broadcast_and_apply(
      call, operands, Takes::Numbers,
      [&](const Call& call, const Nodes& x) {
        Builder& b = call.b;
        if (x[1]->is_tracked() || x.back()->is_tracked()) {
          // Eager then shares a derivative at a tie, as `maximum` does.
          require(call.tracer.is_whole && call.tracer.clamp_slope_at_bound(true) == 0.5,
                  "its bounds require grad");
          Node* raised = has_low ? b.max(x[0], x[1]) : x[0];
          return has_high ? b.min(raised, x.back()) : raised;
        }
        Node* value = has_low ? b.max(plain_of(x[0]), x[1]) : plain_of(x[0]);
        if (has_high) value = b.min(value, x.back());
        if (!x[0]->is_tracked()) return value;
        const double slope = call.tracer.clamp_slope_at_bound(operands[1].kind == Kind::Tensor);
        if (slope == 1) return b.gate(value, x[0], b.eq(value, x[0]));
        Node* inside = b.both(has_low ? b.lt(x[1], x[0]) : b.boolean(true),
                              has_high ? b.lt(x[0], x.back()) : b.boolean(true));
        if (slope == 0) return b.gate(value, x[0], inside);
        if (has_low && has_high) call.leave_to_eager_unless(b.lt(x[1], x[2]));
        Node* at_bound = b.where(b.eq(value, x[0]), b.mul(x[0], b.like(value, slope)), value);
        return b.differentiate_as(value, b.where(inside, x[0], at_bound));
      },
      Numbers::AreSettings);
}

Node* choose(const Call& call, const Nodes& x) { return call.b.where(x[0], x[1], x[2]); }

Operand where(const Call& call) {
  std::vector<Operand> operands = call.arguments;
  if (call.method) std::swap(operands[0], operands[1]);
  require(tensor_of(operands[0])->element == Element::Bool, "its condition is not of bools");
  return broadcast_and_apply(call, operands, Takes::Any, choose, Numbers::AreTensors, /*conditions=*/1);
}

Operand masked_fill(const Call& call) {
  require(call.tensor("mask")->element == Element::Bool, "its mask is not of bools");
  const Shape shape = call.tracer.broadcast_shapes(call.tensor("input")->shape, call.tensor("mask")->shape);
  Node* value = convert_number(call.tracer, call["value"], call.tensor("input")->element);
  return call.result(call.b.where(call.b.broadcast(call.read("mask"), shape), value,
                                  call.b.broadcast(call.read("input"), shape)));
}

Operand replace_specials(const Call& call) {
  const Element element = call.tensor("input")->element;
  if (!is_float(element)) return call.result_like(call.read("input"));
  const double most = format_of(element).largest();
  const formula::Term x(call.b, call.read("input"));
  const auto instead = [&](std::string_view name, double otherwise) {
    return formula::Term(call.b, call.number(name, x.node, otherwise));
  };
  const formula::Term finite =
      where(x == INFINITY, instead("posinf", most), where(x == -INFINITY, instead("neginf", -most), x));
  return call.result_like(where(is_nan(x), instead("nan", 0), finite).node);
}

Node* round_to_decimals(const Call& call, const Nodes& operands) {
  Builder& b = call.b;
  const formula::Term x(b, operands[0]);
  if (!call.has("decimals")) return round(x).node;
  require(is_float(x.node->element), "it is decomposed for floats only");
  const int64_t decimals = b.fix(call.integer("decimals"));
  const double scale = std::pow(10, std::abs(static_cast<double>(decimals)));
  return (decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale).node;
}

/// `isinf` or `isfinite`, with the strides of the operators that eager spells them in.
Operand classify(const Call& call, bool finite) {
  Builder& b = call.b;
  const Shape& shape = call.tensor("input")->shape;
  const TensorRef plain = laid_out(shape, pointwise_strides(b, shape, {&call.tensor("input"), 1}, false));
  const TensorRef parts[] = {plain, laid_out(shape, pointwise_strides(b, shape, {&plain, 1}, true))};
  if (!is_float(call.tensor("input")->element))
    return call.result_like(b.broadcast(b.boolean(finite), shape));
  Node* x = b.cast(call.read("input"), working_type(call.tensor("input")->element));
  return finite ? call.strided_result(is_finite(b, x), pointwise_strides(b, shape, parts, false))
                : call.strided_result(formula::is_infinite({b, x}).node, parts[1]->strides);
}

}  // namespace

Rules selection_rules() {
  using C = const Call&;
  return {
      {"clamp", "input min? max?", [](C c) { return clamp(c, c["min"], c["max"]); }},
      {"clamp_min", "input min", [](C c) { return clamp(c, c["min"], {}); }},
      {"clamp_max", "input max", [](C c) { return clamp(c, {}, c["max"]); }},
      {"where", "condition input other", where},
      {"masked_fill", "input mask value", masked_fill},
      {"nan_to_num", "input nan? posinf? neginf?", replace_specials},
      {"round", "input * decimals",
       [](C c) {
         return broadcast_and_apply(c, std::array{Operand::of(c.tensor("input"))}, Takes::Numbers,
                                    round_to_decimals);
       }},
      {"isinf", "input", [](C c) { return classify(c, /*finite=*/false); }},
      {"isfinite", "input", [](C c) { return classify(c, /*finite=*/true); }},
  };
}

}  // namespace rushlight::lowering
