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

Operand embedding(const Call& call) {
  require(call.tensor("weight")->rank() == 2, kUnknownForm);
  Builder& b = call.b;
  Node* table = call.read("weight");
  Node* positions = checked_positions(call, "indices", table->shape[0]);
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
  indices = Eager(call, wrap_index(call.tracer, indices.read(), x.size(axis)));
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

}  // namespace

Node* checked_positions(const Call& call, std::string_view name, Node* size) {
  Builder& b = call.b;
  require(is_signed_int(call.tensor(name)->element), "its indices are not ints");
  Node* positions = b.cast(call.read(name), Element::Int64);
  call.tracer.check(b.both(b.le(b.integer(0), positions), b.lt(positions, size)), Status::BadIndex);
  return positions;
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
