// Matrices that are made from their diagonals, and the places in a triangle.

#include "lowering/rules/eager.h"
#include "lowering/rules/gathering.h"
#include "lowering/rules/matrices.h"

namespace rushlight::lowering {
namespace {

Operand embed_diagonal(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  require(x->rank() >= 1, kUnknownForm);
  const int last = x->rank() - 1;
  const int rows = call.axis("dim1", last + 2, -2);
  const int columns = call.axis("dim2", last + 2, -1);
  require(rows != columns, "a dimension is named twice");
  Node* offset = call.has("offset") ? call.integer("offset") : b.integer(0);
  const bool is_above = b.decide(b.le(b.integer(0), offset));
  x = b.pad(x, last, b.integer(0), is_above ? offset : b.sub(b.integer(0), offset), b.like(x, 0));
  Shape shape;
  std::vector<int> axes;
  for (int d = 0; d < last + 2; ++d) {
    const bool is_side = d == rows || d == columns;
    shape.push_back(x->shape[is_side ? last : axes.size()]);
    if (!is_side) axes.push_back(d);
  }
  axes.push_back(is_above ? rows : columns);
  Node* is_on = b.eq(b.sub(b.places(shape, columns), b.places(shape, rows)), offset);
  return call.result(b.where(is_on, b.spread(x, shape, axes), b.like(x, 0)));
}

Operand diagonal_either_way(const Call& call) {
  const Eager x(call, "input");
  require(x.rank() == 1 || x.rank() == 2, kUnknownForm);
  return x.rank() == 1 ? x("diag_embed", call["diagonal"])
                       : call.result(x("diagonal", call["diagonal"]).read());
}

Operand fill_diagonal(const Call& call) {
  Builder& b = call.b;
  const Eager x(call, "input");
  require(x.rank() == 2 && !call.flag("wrap"), kUnknownForm);
  Node* value = convert_number(call.tracer, call["fill_value"], x.tensor->element);
  // A choice fuses with what makes a new tensor. An input is only written where it changes.
  if (call.tracer.storages[x.tensor->storage].input >= 0) {
    assign(call.tracer, x("diagonal").tensor, call["fill_value"]);
  } else {
    call.tracer.write(x.tensor, b.where(b.eq(b.diagonals(x.tensor->shape), b.integer(0)), value, x.read()));
  }
  return call["input"];
}

Operand blocks_on_diagonal(const Call& call) {
  Builder& b = call.b;
  require(call["tensors"].is_sequence() && !call["tensors"].items.empty(), kUnknownForm);
  Element element = Element::Bool;
  Node* width = b.integer(0);
  Nodes blocks;
  for (const Operand& item : call["tensors"].items) {
    Node* block = blocks.emplace_back(Eager(call.tracer, item)("atleast_2d").read());
    require(block->rank() == 2, kUnknownForm);
    element = promote(element, block->element);
    width = b.add(width, block->shape[1]);
  }
  Node* before = b.integer(0);
  for (Node*& block : blocks) {
    Node* end = b.add(before, block->shape[1]);
    block = b.pad(b.cast(block, element), 1, std::exchange(before, end), b.sub(width, end),
                  b.constant(element, 0));
  }
  return call.result(b.concat(blocks, 0));
}

/// How many places of a matrix are on or below a diagonal.
Node* count_below(Builder& b, Node* rows, Node* columns, Node* diagonal) {
  const auto triangular = [&](Node* side) {
    side = b.max(side, b.integer(0));
    return b.div(b.mul(side, b.add(side, b.integer(1))), b.integer(2));
  };
  const auto up_to = [&](Node* end) { return b.sub(triangular(end), triangular(b.sub(end, columns))); };
  return b.sub(up_to(b.add(rows, diagonal)), up_to(diagonal));
}

Operand places_in_triangle(const Call& call, bool is_upper) {
  Builder& b = call.b;
  const Element element = factory_element(call).value_or(Element::Int64);
  const Shape shape = {call.tracer.settle(call.integer("row")), call.tracer.settle(call.integer("col"))};
  require(is_index_type(element) && std::ranges::all_of(shape, &Node::invariant), kUnknownForm);
  Node* all = b.product(shape);
  call.leave_large_to_library(all, 1 << 12);
  Node* offset = call.has("offset") ? call.integer("offset") : b.integer(0);
  require(offset->invariant, kUnknownForm);
  offset = b.max(b.min(offset, shape[1]), b.sub(b.integer(0), shape[0]));
  Node* count = call.tracer.settle(
      is_upper ? b.sub(all, count_below(b, shape[0], shape[1], b.sub(offset, b.integer(1))))
               : count_below(b, shape[0], shape[1], offset));
  Node* is_in =
      b.reshape(is_upper ? b.le(offset, b.diagonals(shape)) : b.le(b.diagonals(shape), offset), {all});
  // Those outside all go to one spare place, at the start.
  Node* numbers =
      b.reshape(b.where(is_in, b.scan(Prim::Add, b.cast(is_in, Element::Int64), 0), b.integer(0)), shape);
  Nodes lines;
  for (const int axis : {0, 1}) {
    Node* spare = b.broadcast(b.integer(0), {b.integer(1), b.add(count, b.integer(1))});
    lines.push_back(b.slice(b.scatter(Prim::Update, spare, b.places(shape, axis), {b.integer(0), numbers}), 1,
                            b.integer(1), count));
  }
  return call.result(b.cast(b.concat(lines, 0), element));
}

Operand pairs(const Call& call) {
  const Eager x(call, "input");
  require(x.rank() == 1 && (!call.has("r") || call.b.fix(call.integer("r")) == 2), kUnknownForm);
  const Eager places =
      Eager::call(call.tracer, "triu_indices", x.size(0), x.size(0), call.flag("with_replacement") ? 0 : 1);
  return call.result(x("take", places("t")).read());
}

Eager increasing_powers(const Call& call, std::string_view name) {
  Builder& b = call.b;
  const Eager x(call, name);
  require(x.rank() >= 1, kUnknownForm);
  const Shape shape =
      with_sizes(x.tensor->shape, {call.has("N") ? call.tracer.settle(call.integer("N")) : x.size(-1)});
  require(b.decide(b.lt(b.integer(1), shape.back())), kUnknownForm);
  Node* factors = b.spread(x.read(), shape, row_major_order(x.rank()));
  return Eager(call, b.where(b.eq(b.places(shape, x.rank()), b.integer(0)), b.like(factors, 1), factors))(
      "cumprod", -1);
}

Operand vandermonde(const Call& call) {
  require(call.tensor("x")->rank() == 1, kUnknownForm);
  const Eager powers = increasing_powers(call, "x");
  return call.flag("increasing") ? powers : powers("fliplr");
}

}  // namespace

Rules triangle_rules() {
  using C = const Call&;
  return {
      {"diag_embed", "input offset? dim1? dim2?", embed_diagonal},
      {"diag", "input diagonal?", diagonal_either_way},
      {"diagflat", "input offset?",
       [](C c) { return Eager(c, "input")("ravel")("diag_embed", c["offset"]); }},
      {"fill_diagonal_", "input fill_value wrap?", fill_diagonal},
      {"block_diag", "tensors", blocks_on_diagonal},
      {"tril_indices", "row col offset? * dtype device",
       [](C c) { return places_in_triangle(c, /*is_upper=*/false); }},
      {"triu_indices", "row col offset? * dtype device",
       [](C c) { return places_in_triangle(c, /*is_upper=*/true); }},
      {"combinations", "input r? with_replacement?", pairs},
      {"linalg_vander", "x * N",
       [](C c) {
         require(!is_narrow_float(c.tensor("x")->element), "it is not decomposed for this dtype");
         return increasing_powers(c, "x");
       }},
      {"vander", "x N? increasing?", vandermonde},
  };
}

}  // namespace rushlight::lowering
