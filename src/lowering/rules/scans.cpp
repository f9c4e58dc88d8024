// Running extremes and sums, and the calculus of samples.

#include "lowering/rules/eager.h"
#include "lowering/rules/folding.h"
#include "lowering/rules/term.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

/// Of equal extremes the last counts, and so does the last NaN.
Operand running_extreme(const Call& call, Prim combine) {
  Builder& b = call.b;
  Node* x = call.read("input");
  const int axis = call.axis("dim", x->rank());
  call.leave_large_to_library(b.product(x->shape), 1 << 13);
  Node* keys = b.cast(plain_of(x), std::max(x->element, Element::Int32));
  Node* is_new = b.either(b.eq(keys, b.scan(combine, keys, axis)), b.ne(keys, keys));
  Node* places = b.scan(Prim::Max, b.where(is_new, b.places(x->shape, axis), b.integer(0)), axis);
  return named_results(combine == Prim::Max ? "cummax" : "cummin", {"values", "indices"},
                       {call.result(b.take_along(x, places, axis)), call.result(places)});
}

/// The running sum is kept in units of the running peak, so that it neither overflows nor vanishes.
Operand log_cumulative_sum_exp(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis("dim", call.tensor("input")->rank());
  const int last = call.tensor("input")->rank() - 1;
  Node* x = b.move_axis(call.read_floats("input"), axis, last);
  const Term peak(b, b.scan(Prim::Max, plain_of(x), last));
  Node* earlier = b.max(b.sub(b.places(x->shape, last), b.integer(1)), b.integer(0));
  const auto relative = [&](Node* of) {
    const Term value(b, of);
    return exp(where(is_infinite(peak) & (value == peak), 0, value - peak)).node;
  };
  const Term sums(b, b.procedure(Prim::Recur, {relative(b.take_along(peak.node, earlier, last)), relative(x)},
                                 {x->shape.back()}));
  return call.result(b.move_axis((peak + log(sums)).node, last, axis));
}

/// The elements but the first, and those but the last.
std::pair<Eager, Eager> neighbours(const Eager& x, int axis) {
  return {x("slice", axis, 1), x("slice", axis, 0, -1)};
}

/// Twice the area between each two samples.
Eager doubled_areas(const Call& call, int axis) {
  const Eager y(call, "y");
  require(is_float(y.tensor->element) && !(call.has("x") && call.has("dx")), kUnknownForm);
  const auto [right, left] = neighbours(y, axis);
  if (!call.has("x")) return (left + right) * given_or(call, "dx", 1);
  Eager x(call, "x");
  if (x.rank() == 1) call.tracer.unify(x.size(0), y.size(axis));
  for (int d = axis + 1; call.tensor("x")->rank() == 1 && d < y.rank(); ++d) x = x("unsqueeze", -1);
  const auto [end, start] = neighbours(x, axis - y.rank());
  return (left + right) * (end - start);
}

Operand trapezoid(const Call& call, std::string_view fold) {
  const int axis = call.axis("dim", call.tensor("y")->rank(), -1);
  require(!call.has("x") || call.tensor("x")->rank() <= call.tensor("y")->rank(), kUnknownForm);
  return doubled_areas(call, axis)(fold, axis) / 2.0;
}

/// Central differences, and one-sided ones at the ends, for evenly spaced samples.
Operand gradient(const Call& call) {
  Builder& b = call.b;
  const Eager x(call, "input");
  require(is_float(x.tensor->element), "it is decomposed for floats only");
  const int64_t order = call.has("edge_order") ? b.fix(call.integer("edge_order")) : 1;
  const std::vector<int> axes = call.has("dim") ? call.axes("dim", x.rank()) : row_major_order(x.rank());
  const Operand spacing = given_or(call, "spacing", 1);
  require((order == 1 || order == 2) && (!spacing.is_sequence() || spacing.items.size() == axes.size()),
          kUnknownForm);
  std::vector<Operand> slopes;
  for (const int axis : axes) {
    const Operand& step = spacing.is_sequence() ? spacing.items[slopes.size()] : spacing;
    require(step.number != nullptr && b.decide(b.lt(b.integer(order), x.size(axis))), kUnknownForm);
    const auto at = [&](int place) { return x("narrow", axis, place, 1); };
    const Eager first = order == 1 ? at(1) - at(0) : -1.5 * at(0) + 2.0 * at(1) - 0.5 * at(2);
    const Eager last = order == 1 ? at(-1) - at(-2) : 0.5 * at(-3) - 2.0 * at(-2) + 1.5 * at(-1);
    std::vector<Eager> pieces = {first / step, last / step};
    if (b.decide(b.lt(b.integer(2), x.size(axis))))
      pieces.insert(pieces.begin() + 1, (x("slice", axis, 2) - x("slice", axis, 0, -2)) / step / 2.0);
    slopes.push_back(Eager::call(call.tracer, "cat", pieces, axis));
  }
  return Operand::tuple(std::move(slopes));
}

}  // namespace

Rules scan_rules() {
  using C = const Call&;
  return in_working_type({
      {"cummax", "input dim", [](C c) { return running_extreme(c, Prim::Max); }},
      {"cummin", "input dim", [](C c) { return running_extreme(c, Prim::Min); }},
      {"logcumsumexp", "input dim", log_cumulative_sum_exp},
      {"trapezoid", "y x? * dx dim", [](C c) { return trapezoid(c, "sum"); }},
      {"cumulative_trapezoid", "y x? * dx dim", [](C c) { return trapezoid(c, "cumsum"); }},
      {"gradient", "input * spacing dim edge_order", gradient},
  });
}

}  // namespace rushlight::lowering
