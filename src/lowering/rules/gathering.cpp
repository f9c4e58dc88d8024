// Operators that read or write at positions that a tensor holds.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

Node* checked_positions(const Call& call, std::string_view name, Node* size) {
  Builder& b = call.b;
  require(is_signed_int(call.tensor(name)->element), "its indices are not ints");
  Node* positions = b.cast(call.read(name), Element::Int64);
  call.tracer.check(b.both(b.le(b.integer(0), positions), b.lt(positions, size)), Status::BadIndex);
  return positions;
}

/// Indices that put the dimensions of `positions` in the place of `axis`. They all have one shape.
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

Operand take_along(const Call& call, std::string_view name, int axis, Node* positions) {
  const Nodes indices = indices_along(call.b, call.read(name), axis, positions);
  return call.result(call.b.gather(call.read(name), indices[0]->shape, indices));
}

/// The input, with `value` taken in at `indices`.
Operand put(const Call& call, Prim combine, Node* value, const Nodes& indices) {
  require(value->element == call.tensor("input")->element &&
              (combine == Prim::Update ||
               (value->element != Element::Bool && value->element != Element::BFloat16)),
          kUnknownForm);
  return call.result(call.b.scatter(combine, call.read("input"), value, indices));
}

Operand index_add(const Call& call) {
  Node* base = call.read("input");
  Node* source = call.read("source");
  const int axis = call.axis("dim", base->rank());
  require(call.tensor("index")->rank() == 1 && source->rank() == base->rank(), kUnknownForm);
  const Nodes indices =
      indices_along(call.b, base, axis, checked_positions(call, "index", base->shape[axis]));
  for (int d = 0; d < base->rank(); ++d) call.tracer.unify(source->shape[d], indices[0]->shape[d]);
  return put(call, Prim::Add, call.b.mul(source, call.number("alpha", source, 1)), indices);
}

Operand index_select(const Call& call) {
  const int axis = call.axis("dim", call.tensor("input")->rank());
  require(call.tensor("index")->rank() == 1, kUnknownForm);
  return take_along(call, "input", axis, checked_positions(call, "index", call.tensor("input")->shape[axis]));
}

Operand embedding(const Call& call) {
  require(call.tensor("weight")->rank() == 2, kUnknownForm);
  const bool is_plain = (!call.has("padding_idx") || call.integer("padding_idx")->equals(-1)) &&
                        !call.flag("scale_grad_by_freq") && !call.flag("sparse");
  require(is_plain || !call.read("weight")->is_tracked(), "its derivative is not decomposed");
  return take_along(call, "weight", 0, checked_positions(call, "indices", call.tensor("weight")->shape[0]));
}

/// Those of `gather` and `scatter`.
Nodes element_indices(const Call& call) {
  Builder& b = call.b;
  Node* source = call.read("input");
  const int axis = call.axis("dim", source->rank());
  require(call.tensor("index")->rank() == source->rank() && call.tensor("index")->element == Element::Int64,
          kUnknownForm);
  Node* positions = checked_positions(call, "index", source->shape[axis]);
  Nodes indices;
  for (int d = 0; d < source->rank(); ++d) {
    if (d != axis) call.tracer.check(b.le(positions->shape[d], source->shape[d]), Status::BadSize);
    indices.push_back(d == axis ? positions : b.spread(b.iota(positions->shape[d]), positions->shape, {d}));
  }
  return indices;
}

Operand gather(const Call& call) {
  return call.result(call.b.gather(call.read("input"), call.tensor("index")->shape, element_indices(call)));
}

Operand take_along_dim(const Call& call) {
  const int axis = call.axis("dim", call.tensor("input")->rank());
  require(call.tensor("indices")->rank() == call.tensor("input")->rank(), kUnknownForm);
  for (int d = 0; d < call.tensor("input")->rank(); ++d) {
    if (d != axis)
      require(call.b.decide(call.b.eq(call.tensor("input")->shape[d], call.tensor("indices")->shape[d])),
              kUnknownForm);
  }
  return decompose(call.tracer, {"gather", {call["input"], call["dim"], call["indices"]}});
}

Operand scatter(const Call& call, Prim combine) {
  const Nodes indices = element_indices(call);
  const Shape& shape = call.tensor("index")->shape;
  if (call["src"].number != nullptr && combine == Prim::Update) {
    Node* value = convert_number(call.tracer, call["src"], call.tensor("input")->element);
    return put(call, combine, call.b.broadcast(value, shape), indices);
  }
  Node* source = call.read("src");
  require(source->shape.size() == shape.size(), kUnknownForm);
  for (size_t d = 0; d < shape.size(); ++d)
    call.tracer.check(call.b.le(shape[d], source->shape[d]), Status::BadSize);
  return put(call, combine, call.b.view(source, shape, call.b.identity_map(source->rank())), indices);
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

Rules gathering_rules() {
  using C = const Call&;
  return {
      {"index", "input indices", index_with_tensors},
      {"index_select", "input dim index", index_select},
      {"embedding", "weight indices padding_idx? scale_grad_by_freq? sparse?", embedding},
      {"gather", "input dim index", gather},
      {"take_along_dim", "input indices dim", take_along_dim},
      {"index_add", "input dim index source * alpha", index_add},
      {"scatter", "input dim index src", [](C c) { return scatter(c, Prim::Update); }},
      {"scatter_add", "input dim index src", [](C c) { return scatter(c, Prim::Add); }},
  };
}

}  // namespace rushlight::lowering
