// Operators that read at positions that a tensor holds.

#include "lowering/rules/gathering.h"

#include "lowering/rules/eager.h"

namespace rushlight::lowering {
namespace {

Operand take_along(const Call& call, std::string_view name, int axis, Node* positions) {
  const Nodes indices = indices_along(call.b, call.read(name), axis, positions);
  return call.result(call.b.gather(call.read(name), indices[0]->shape, indices));
}

Operand index_select(const Call& call) {
  const int axis = call.axis("dim", call.tensor("input")->rank());
  require(call.tensor("index")->rank() <= 1, kUnknownForm);
  Node* positions = checked_positions(call, "index", call.tensor("input")->shape[axis]);
  return take_along(call, "input", axis, call.b.broadcast(positions, {call.b.product(positions->shape)}));
}

constexpr int kDeepestFormula = 8;

/// Whether it is a pointwise formula on an input of bytes, as a quantised table is.
bool widens_bytes(const Node& x, int depth = 0) {
  if (x.prim == Prim::Input) return x.element == Element::Int8 || x.element == Element::UInt8;
  if (depth > kDeepestFormula || (!is_pointwise(x.prim) && x.prim != Prim::Reshape && x.prim != Prim::View))
    return false;
  return std::ranges::any_of(x.operands, [&](const Node* one) { return widens_bytes(*one, depth + 1); });
}

/// Works a formula out for these rows alone.
Node* compute_rows(Builder& b, Node* x, Node* positions, int depth = 0) {
  const auto rows_of = [&](Node* one) { return compute_rows(b, one, positions, depth + 1); };
  const Node* formula = x->prim == Prim::View ? x->operands[0] : x;
  if (depth <= kDeepestFormula && is_pointwise(formula->prim) && formula->rank() > 0) {
    Nodes operands = formula->operands;
    for (Node*& one : operands) {
      if (one->rank() > 0) one = rows_of(formula == x ? one : b.view(one, x->shape, map_of(*x)));
    }
    return formula->prim == Prim::Cast ? b.cast(operands[0], x->element) : b.apply(formula->prim, operands);
  }
  const Nodes indices = indices_along(b, x, 0, positions);
  if (x->prim == Prim::Reshape && x->operands[0]->rank() > 0 && x->operands[0]->shape[0] == x->shape[0])
    return b.reshape(rows_of(x->operands[0]), indices[0]->shape);
  return b.gather(x, indices[0]->shape, indices);
}

Operand embedding(const Call& call) {
  require(call.tensor("weight")->rank() == 2, kUnknownForm);
  Builder& b = call.b;
  Node* table = call.read("weight");
  Node* positions = checked_positions(call, "indices", table->shape[0]);
  if (!table->is_tracked() && positions->batches == 0 && table->batches == 0 &&
      table->shape[0]->is_constant() && table->shape[0]->hint > 1 && widens_bytes(*table))
    return call.result(compute_rows(b, table, positions));
  const Nodes indices = indices_along(b, table, 0, positions);
  Node* rows = b.gather(table, indices[0]->shape, indices);
  if (!table->is_tracked()) return call.result(rows);
  require(!call.flag("scale_grad_by_freq") && !call.flag("sparse"), "its derivative is not decomposed");
  if (!call.has("padding_idx") || call.integer("padding_idx")->equals(-1)) return call.result(rows);
  return call.result(b.gate(plain_of(rows), rows, b.ne(indices[0], call.integer("padding_idx"))));
}

Operand gather(const Call& call) {
  require(!call.flag("sparse_grad"), kUnknownForm);
  return call.result(call.b.gather(call.read("input"), call.tensor("index")->shape, element_indices(call)));
}

Operand take_along_dim(const Call& call) {
  Builder& b = call.b;
  Eager x(call, "input");
  Eager indices(call, "indices");
  require(indices.tensor->element == Element::Int64, kUnknownForm);
  if (!call.has("dim")) return x("flatten")("gather", 0, indices("flatten"));
  const int axis = call.axis("dim", x.rank());
  require(indices.rank() == x.rank(), kUnknownForm);
  indices = Eager(call, positions_from(call.tracer, indices.read(), x.size(axis), /*may_wrap=*/true));
  const auto stretched = [&](const Eager& one, const Eager& other) {
    Shape shape = other.tensor->shape;
    shape[axis] = b.integer(1);
    return one("expand", call.tracer.broadcast_shapes(one.tensor->shape, shape));
  };
  return stretched(x, indices)("gather", axis, stretched(indices, x));
}

Operand take(const Call& call) {
  Node* x = call.read("input");
  require(call.tensor("index")->element == Element::Int64, kUnknownForm);
  x = call.b.reshape(x, {call.b.product(x->shape)});
  Node* positions = wrap_index(call.tracer, call.read("index"), x->shape[0]);
  return call.result(call.b.gather(x, positions->shape, {positions}));
}

Operand index_with_tensors(const Call& call) {
  require(call["indices"].is_sequence(), kUnknownForm);
  std::vector<Operand> index = call["indices"].items;
  require(std::ranges::count(index, Kind::Tensor, &Operand::kind) > 0, kUnknownForm);
  for (Operand& item : index) {
    // Python's indexing takes a tensor with no dimensions for an int, and gives a view.
    require(item.kind == Kind::None || tensor_of(item)->rank() > 0, kUnknownForm);
    if (item.kind == Kind::None) item = {.kind = Kind::Slice, .items = {{}, {}, {}}};
  }
  return get_item(call.tracer, call.tensor("input"), Operand::tuple(std::move(index)));
}

Node* is_within(Builder& b, Node* positions, Node* size) {
  return b.both(b.le(b.integer(0), positions), b.lt(positions, size));
}

/// Whether every path to here has checked as much.
bool is_checked(Builder& b, Node* condition) {
  if (condition->rank() == 0) return false;
  const Node* all = b.reduce_all(Prim::And, condition);
  const auto& nodes = b.program().nodes;
  return std::any_of(nodes.begin() + all->id, nodes.end(), [&](const Node& node) {
    return node.prim == Prim::Check && node.operands[0] == all && b.visible(&node);
  });
}

}  // namespace

Unstretched unstretched(Builder& b, Node* x) {
  const bool is_view = x->prim == Prim::View && summary_of(*x) == nullptr;
  Shape shape;
  std::vector<int> axes;
  for (int d = 0; d < x->rank(); ++d) {
    // A size that varies may be 0, and then no element is read.
    if (x->shape[d]->equals(1) || (is_view && !uses_dimension(map_of(*x), d) && x->shape[d]->invariant))
      continue;
    axes.push_back(d);
    shape.push_back(x->shape[d]);
  }
  IndexMap map(x->rank(), {b.integer(0), Nodes(axes.size(), b.integer(0))});
  for (size_t k = 0; k < axes.size(); ++k) map[axes[k]].steps[k] = b.integer(1);
  return {b.view(x, shape, map), axes};
}

Node* positions_from(Tracer& tracer, Node* ints, Node* size, bool may_wrap) {
  Builder& b = tracer.builder;
  if (ints->prim == Prim::Sort && ints->operands[0]->shape.back() == size) return ints;
  const auto [distinct, axes] = unstretched(b, ints);
  Node* given = b.cast(distinct, Element::Int64);
  if (given->prim == Prim::Iota && given->shape[0] == size) return b.spread(given, ints->shape, axes);
  // Gathers and scatters by one vector get one node for it, whichever of them comes first.
  Node* wrapped = b.where(b.lt(given, b.integer(0)), b.add(given, size), given);
  const bool wraps =
      is_checked(b, is_within(b, wrapped, size)) || (may_wrap && !is_checked(b, is_within(b, given, size)));
  tracer.check(is_within(b, wraps && may_wrap ? wrapped : given, size), Status::BadIndex);
  return b.spread(wraps ? wrapped : given, ints->shape, axes);
}

Node* checked_positions(const Call& call, std::string_view name, Node* size) {
  require(is_index_type(call.tensor(name)->element), "its indices are not ints");
  return positions_from(call.tracer, call.read(name), size, /*may_wrap=*/false);
}

Nodes indices_along(Builder& b, const Node* source, int axis, Node* positions) {
  Shape shape = source->shape;
  shape.insert(shape.erase(shape.begin() + axis), positions->shape.begin(), positions->shape.end());
  std::vector<int> places = row_major_order(positions->rank());
  for (int& place : places) place += axis;
  Nodes indices;
  for (int d = 0; d < source->rank(); ++d) {
    indices.push_back(
        d == axis ? b.spread(positions, shape, places)
                  : b.spread(b.iota(source->shape[d]), shape, {d < axis ? d : d + positions->rank() - 1}));
  }
  return indices;
}

Nodes element_indices(const Call& call) {
  Builder& b = call.b;
  Node* source = call.read("input");
  const int axis = call.axis("dim", source->rank());
  require(call.tensor("index")->rank() == source->rank(), kUnknownForm);
  Node* positions = checked_positions(call, "index", source->shape[axis]);
  Nodes indices;
  for (int d = 0; d < source->rank(); ++d) {
    if (d != axis) call.tracer.check(b.le(positions->shape[d], source->shape[d]), Status::BadSize);
    indices.push_back(d == axis ? positions : b.spread(b.iota(positions->shape[d]), positions->shape, {d}));
  }
  return indices;
}

Rules gathering_rules() {
  return {
      {"index", "input indices", index_with_tensors},
      {"index_select", "input dim index", index_select},
      {"embedding", "weight indices padding_idx? scale_grad_by_freq? sparse?", embedding},
      {"gather", "input dim index * sparse_grad", gather},
      {"take_along_dim", "input indices dim?", take_along_dim},
      {"take", "input index", take},
  };
}

}  // namespace rushlight::lowering
