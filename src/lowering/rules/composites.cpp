// Operators that eager spells in others, and whose strides follow from that spelling.

#include <cmath>
#include <numbers>

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/eager.h"

namespace rushlight::lowering {
namespace {

Operand diff(const Call& call) {
  Builder& b = call.b;
  const Operators op{call.tracer};
  const int axis = call.axis("dim", call.tensor("input")->rank(), -1);
  constexpr int64_t kHighestOrder = 64;
  const int64_t order = call.has("n") ? b.fix(call.integer("n")) : 1;
  require(order > 0 && order <= kHighestOrder, kUnknownForm);
  std::vector<Operand> pieces;
  for (const std::string_view name : {"prepend", "input", "append"}) {
    if (call.has(name)) pieces.push_back(call[name]);
  }
  const TensorRef all =
      (pieces.size() == 1 ? pieces[0] : op("cat", Operand::tuple(pieces), Operand::of(b.integer(axis))))
          .tensor;
  Node* length = b.sub(all->shape[axis], b.integer(1));
  length = call.tracer.settle(length->invariant ? length : b.max(length, b.integer(0)),
                              bound_of(all->shape[axis]));
  const auto from = [&](int64_t start) {
    return Operand::of(narrow(call.tracer, all, axis, b.integer(start), length));
  };
  const Eager first =
      Eager::call(call.tracer, all->element == Element::Bool ? "logical_xor" : "sub", from(1), from(0));
  return order == 1 ? first : first("diff", b.integer(order - 1), axis);
}

Operand tuple_of(const Nodes& numbers) {
  std::vector<Operand> items;
  for (Node* number : numbers) items.push_back(Operand::of(number));
  return Operand::tuple(std::move(items));
}

Operand meshgrid(const Call& call) {
  const Operators op{call.tracer};
  // Eager warns when it is given none.
  const std::string indexing = call.has("indexing") || !call.tracer.is_whole ? call["indexing"].text : "ij";
  std::vector<Operand> grids = call["tensors"].items;
  require(call["tensors"].is_sequence() && !grids.empty() && (indexing == "ij" || indexing == "xy"),
          kUnknownForm);
  const bool swaps = indexing == "xy" && grids.size() > 1;
  if (swaps) std::swap(grids[0], grids[1]);
  Shape shape;
  for (const Operand& line : grids) {
    require(tensor_of(line)->rank() <= 1 && line.tensor->element == grids[0].tensor->element, kUnknownForm);
    shape.push_back(call.b.product(line.tensor->shape));
  }
  for (size_t d = 0; d < grids.size(); ++d) {
    Shape slim(shape.size(), call.b.integer(1));
    slim[d] = shape[d];
    grids[d] = op("expand", op("view", grids[d], tuple_of(slim)), tuple_of(shape));
  }
  if (swaps) std::swap(grids[0], grids[1]);
  return Operand::tuple(std::move(grids));
}

Operand tile(const Call& call) {
  require(call["dims"].is_sequence(), kUnknownForm);
  Nodes counts = call.integers("dims");
  while (std::ssize(counts) < call.tensor("input")->rank()) counts.insert(counts.begin(), call.b.integer(1));
  return Operators{call.tracer}("repeat", call["input"], tuple_of(counts));
}

Operand repeat_interleave(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  const int axis = call.axis("dim", x->rank(), -1);
  Shape apart = x->shape;
  apart.insert(apart.begin() + axis + 1, call.tracer.settle(call.integer("repeats")));
  std::vector<int> axes = row_major_order(x->rank() + 1);
  axes.erase(axes.begin() + axis + 1);
  Shape shape = x->shape;
  shape[axis] = b.mul(shape[axis], apart[axis + 1]);
  return call.result(b.reshape(b.spread(x, apart, axes), call.has("dim") ? shape : Shape{b.product(shape)}));
}

Operand tensor_split(const Call& call) {
  constexpr int64_t kMostPieces = 64;
  Builder& b = call.b;
  const int d = call.axis("dim", call.tensor("input")->rank());
  const Operand axis = Operand::of(b.integer(d));
  Nodes ends = call.integers("indices");
  if (!call["indices"].is_sequence()) {
    // The first pieces are the longer ones.
    Node* size = call.tensor("input")->shape[d];
    Node* count = b.integer(b.fix(ends[0]));
    require(count->hint > 0 && count->hint <= kMostPieces, kUnknownForm);
    ends.clear();
    for (int64_t i = 1; i < count->hint; ++i)
      ends.push_back(b.add(b.mul(b.div(size, count), b.integer(i)),
                           b.min(b.apply(Prim::Rem, {size, count}), b.integer(i))));
  }
  std::vector<Operand> pieces;
  Operand start;
  for (Node* end : ends)
    pieces.push_back(Operators{call.tracer}("slice", call["input"], axis,
                                            std::exchange(start, Operand::of(end)), Operand::of(end)));
  pieces.push_back(Operators{call.tracer}("slice", call["input"], axis, start));
  return Operand::tuple(std::move(pieces));
}

Operand one_hot(const Call& call) {
  Builder& b = call.b;
  Node* classes = call.read("input");
  require(classes->element == Element::Int64, kUnknownForm);
  Shape shape = classes->shape;
  Node* count = call.has("num_classes") ? call.integer("num_classes") : b.integer(-1);
  if (count->invariant && b.decide(b.eq(count, b.integer(-1))))
    count = b.add(b.reduce_all(Prim::Max, classes), b.integer(1));
  shape.push_back(call.tracer.settle(count));
  call.tracer.check(b.both(b.le(b.integer(0), classes), b.lt(classes, shape.back())), Status::BadIndex);
  Node* is_hot = b.eq(b.spread(classes, shape, row_major_order(classes->rank())),
                      b.spread(b.iota(shape.back()), shape, {classes->rank()}));
  return call.result(b.cast(is_hot, Element::Int64));
}

Operand prelu(const Call& call) {
  const TensorRef& x = call.tensor("input");
  require(call.tensor("weight")->rank() <= 1 && call.tensor("weight")->element == x->element, kUnknownForm);
  Shape slim(x->rank(), call.b.integer(1));
  if (Node* count = call.b.product(call.tensor("weight")->shape); !count->equals(1)) {
    require(x->rank() >= 2, kUnknownForm);
    slim[1] = call.tracer.unify(count, x->shape[1]);
  }
  const Operand operands[] = {call["input"],
                              Operators{call.tracer}("reshape", call["weight"], tuple_of(slim))};
  return broadcast_and_apply(call, operands, Takes::Floats, [](const Call& c, const Nodes& in) {
    return c.b.where(c.b.lt(c.b.like(in[0], 0), in[0]), in[0], c.b.mul(in[1], in[0]));
  });
}

Operand float_power(const Call& call) {
  const auto widened = [&](const Operand& x) { return x.tensor ? Eager(call.tracer, x)("double") : x; };
  return Eager::call(call.tracer, "pow", widened(call["input"]), widened(call["exponent"]));
}

Operand multivariate_log_gamma(const Call& call) {
  Builder& b = call.b;
  const Eager x = Eager(call, "input") * 1.0;
  Node* count = call.tracer.settle(call.integer("p"));
  const Eager steps =
      Eager::call(call.tracer, "arange", count, Named{"dtype", operand_of(b, x.tensor->element)});
  Node* pairs = b.cast(b.mul(count, b.sub(count, b.integer(1))), Element::Float64);
  return (x("unsqueeze", -1) - steps / 2.0)("lgamma")("sum", -1) +
         b.mul(pairs, b.real(std::log(std::numbers::pi) / 4));
}

}  // namespace

Rules composite_rules() {
  using C = const Call&;
  return {
      {"float_power", "input exponent", float_power},
      {"special_ndtr", "input",
       [](C c) { return ((Eager(c, "input") * (std::numbers::sqrt2 / 2))("erf") + 1) * 0.5; }},
      {"mvlgamma", "input p", multivariate_log_gamma},
      {"positive", "input",
       [](C c) {
         require(c.tensor("input")->element != Element::Bool, kUnknownForm);
         return c["input"];
       }},
      {"diff", "input n? dim? prepend? append?", diff},
      {"meshgrid", "tensors * indexing", meshgrid},
      {"tile", "input dims...", tile},
      {"repeat_interleave", "input repeats dim?", repeat_interleave},
      {"tensor_split", "input indices dim?", tensor_split},
      {"one_hot", "input num_classes?", one_hot},
      {"prelu", "input weight", prelu},
  };
}

}  // namespace rushlight::lowering
