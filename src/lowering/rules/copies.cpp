#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

constexpr const char* kUnknownForm = "this form of the call is not decomposed";

bool is_cpu(const Operand& device) { return device.is(Kind::Device | Kind::Str) && device.text == "cpu"; }

Operand convert(const Call& call, Element element) {
  if (call.tensor(0)->element == element) return call.arguments[0];
  return call.result_like(call.b.cast(call.read(0), element));
}

Rule cast_rule(std::string_view name, Element element) {
  return {name, "input", Rule::kFree, [=](const Call& call) { return convert(call, element); }};
}

/// `to(dtype)`, `to(device)`, `to(device, dtype)` or `to(other)`.
Operand to(const Call& call) {
  const Operand& first = call.arguments[1];
  require(!call.has(3) || (!call.has(1) && is_cpu(call.arguments[3])), "it leaves the CPU");
  if (first.is(Kind::Dtype | Kind::Tensor)) {
    require(!call.has(2), kUnknownForm);
    return convert(call, first.kind == Kind::Tensor ? call.tensor(1)->element : *call.element(1));
  }
  require(!call.has(1) || is_cpu(first), "it leaves the CPU");
  return convert(call, call.element(2).value_or(call.tensor(0)->element));
}

Operand contiguous(const Call& call) {
  const TensorRef& tensor = call.tensor(0);
  require(call.arguments[1].text != "preserve_format", kUnknownForm);
  require(!tensor->loose && std::ranges::all_of(tensor->shape, &Node::invariant),
          "whether it copies depends on the path taken");
  const Order order =
      call.has(1) ? order_like(call.tracer, tensor, call.arguments[1]) : row_major_order(tensor->rank());
  return has_dense_strides(call.b, *tensor, order) ? call.arguments[0] : call.result(call.read(0), order);
}

Operand concatenate(const Call& call, bool stacks) {
  Tracer& tracer = call.tracer;
  const std::vector<Operand>& items = call.arguments[0].items;
  require(call.arguments[0].is_sequence() && !items.empty(), kUnknownForm);
  const int rank = tensor_of(items[0])->rank() + (stacks ? 1 : 0);
  const int axis = call.axis(1, rank);
  Element element = Element::Bool;
  for (const Operand& item : items) element = std::max(element, tensor_of(item)->element);

  // Along any dimension but a new last one, eager stacks by joining the tensors and splitting the result.
  const bool splits = stacks && axis < rank - 1;
  Nodes pieces;
  bool channels_last = true;
  for (const Operand& item : items) {
    require(item.tensor->rank() == items[0].tensor->rank(), "its tensors differ in rank");
    const TensorRef piece = stacks ? unsqueeze(tracer, item.tensor, axis) : item.tensor;
    pieces.push_back(call.b.cast(tracer.read(*piece), element));
    for (int d = 0; d < rank; ++d) {
      if (d != axis) tracer.unify(piece->shape[d], pieces[0]->shape[d]);
    }
    channels_last = channels_last && is_channels_last(tracer, splits ? item.tensor : piece);
  }
  Node* joined = call.b.concat(pieces, axis);
  if (!channels_last) return call.result(joined);
  if (!splits) return call.result(joined, channels_last_order(rank));
  Shape merged = joined->shape;
  merged[axis + 1] = call.b.mul(merged[axis], merged[axis + 1]);
  merged.erase(merged.begin() + axis);
  const TensorRef whole = laid_out(merged, dense_strides(call.b, merged, channels_last_order(rank - 1)));
  const std::optional<Nodes> strides = view_strides(call.b, *whole, joined->shape);
  require(strides.has_value(), kUnknownForm);
  return call.strided_result(joined, strides.value_or(Nodes()));
}

Node* checked_positions(const Call& call, size_t i, Node* size) {
  Builder& b = call.b;
  require(is_signed_int(call.tensor(i)->element), "its indices are not ints");
  Node* positions = b.cast(call.read(i), Element::Int64);
  call.tracer.check(b.both(b.le(b.integer(0), positions), b.lt(positions, size)));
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

Operand take_along(const Call& call, int axis, Node* positions) {
  const Nodes indices = indices_along(call.b, call.read(0), axis, positions);
  return call.result(call.b.gather(call.read(0), indices[0]->shape, indices));
}

/// The first argument, with `value` taken in at `indices`.
Operand put(const Call& call, Prim combine, Node* value, const Nodes& indices) {
  require(value->element == call.tensor(0)->element &&
              (combine == Prim::Update ||
               (value->element != Element::Bool && value->element != Element::BFloat16)),
          kUnknownForm);
  return call.result(call.b.scatter(combine, call.read(0), value, indices));
}

Operand index_add(const Call& call) {
  Node* base = call.read(0);
  Node* source = call.read(3);
  const int axis = call.axis(1, base->rank());
  require(call.tensor(2)->rank() == 1 && source->rank() == base->rank(), kUnknownForm);
  const Nodes indices = indices_along(call.b, base, axis, checked_positions(call, 2, base->shape[axis]));
  for (int d = 0; d < base->rank(); ++d) call.tracer.unify(source->shape[d], indices[0]->shape[d]);
  return put(call, Prim::Add, call.b.mul(source, call.number(4, source, 1)), indices);
}

Operand index_select(const Call& call) {
  const int axis = call.axis(1, call.tensor(0)->rank());
  require(call.tensor(2)->rank() == 1, kUnknownForm);
  return take_along(call, axis, checked_positions(call, 2, call.tensor(0)->shape[axis]));
}

Operand embedding(const Call& call) {
  require(call.tensor(0)->rank() == 2, kUnknownForm);
  const bool is_plain = (!call.has(2) || call.integer(2)->equals(-1)) && !call.flag(3) && !call.flag(4);
  require(is_plain || !call.read(0)->is_tracked(), "its derivative is not decomposed");
  return take_along(call, 0, checked_positions(call, 1, call.tensor(0)->shape[0]));
}

/// Those of `gather` and `scatter`, whose parameters begin `input dim index`.
Nodes element_indices(const Call& call) {
  Builder& b = call.b;
  Node* source = call.read(0);
  const int axis = call.axis(1, source->rank());
  require(call.tensor(2)->rank() == source->rank() && call.tensor(2)->element == Element::Int64,
          kUnknownForm);
  Node* positions = checked_positions(call, 2, source->shape[axis]);
  Nodes indices;
  for (int d = 0; d < source->rank(); ++d) {
    if (d != axis) call.tracer.check(b.le(positions->shape[d], source->shape[d]));
    indices.push_back(d == axis ? positions : b.spread(b.iota(positions->shape[d]), positions->shape, {d}));
  }
  return indices;
}

Operand gather(const Call& call) {
  return call.result(call.b.gather(call.read(0), call.tensor(2)->shape, element_indices(call)));
}

Operand take_along_dim(const Call& call) {
  const int axis = call.axis(2, call.tensor(0)->rank());
  require(call.tensor(1)->rank() == call.tensor(0)->rank(), kUnknownForm);
  for (int d = 0; d < call.tensor(0)->rank(); ++d) {
    if (d != axis)
      require(call.b.decide(call.b.eq(call.tensor(0)->shape[d], call.tensor(1)->shape[d])), kUnknownForm);
  }
  return gather({call.tracer, call.b, {call.arguments[0], call.arguments[2], call.arguments[1]}});
}

Operand scatter(const Call& call, Prim combine) {
  const Nodes indices = element_indices(call);
  const Shape& shape = call.tensor(2)->shape;
  if (call.arguments[3].number != nullptr && combine == Prim::Update) {
    Node* value = convert_number(call.tracer, call.arguments[3], call.tensor(0)->element);
    return put(call, combine, call.b.broadcast(value, shape), indices);
  }
  Node* source = call.read(3);
  require(source->shape.size() == shape.size(), kUnknownForm);
  for (size_t d = 0; d < shape.size(); ++d) call.tracer.check(call.b.le(shape[d], source->shape[d]));
  return put(call, combine, call.b.view(source, shape, call.b.identity_map(source->rank())), indices);
}

Operand repeat(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read(0);
  const Nodes counts = call.integers(1);
  require(call.arguments[1].is_sequence() && std::ssize(counts) >= x->rank(), kUnknownForm);
  Shape split;
  Shape shape;
  std::vector<int> axes;
  for (Node* count : counts) {
    const int d = static_cast<int>(shape.size() - counts.size()) + x->rank();
    split.insert(split.end(), {call.tracer.settle(count), d < 0 ? b.integer(1) : x->shape[d]});
    shape.push_back(b.mul(split.end()[-2], split.back()));
    if (d >= 0) axes.push_back(static_cast<int>(split.size()) - 1);
  }
  return call.result(b.reshape(b.spread(x, split, axes), shape));
}

Operand cross(const Call& call) {
  Builder& b = call.b;
  const TensorRef& first = call.tensor(0);
  require(first->element >= Element::Float32 && call.tensor(1)->element == first->element &&
              call.tensor(1)->rank() == first->rank(),
          kUnknownForm);
  const int axis = call.axis(2, first->rank(), -1);
  const Shape shape = call.tracer.broadcast_shapes(first->shape, call.tensor(1)->shape);
  Shape slim = shape;
  slim[axis] = b.integer(1);
  const auto part = [&](size_t i, int place) {
    call.tracer.unify(call.tensor(i)->shape[axis], b.integer(3));
    const TensorRef one = narrow(call.tracer, call.tensor(i), axis, b.integer(place % 3), b.integer(1));
    return b.broadcast(call.tracer.read(*one), slim);
  };
  Nodes pieces;
  for (int k = 0; k < 3; ++k)
    pieces.push_back(b.sub(b.mul(part(0, k + 1), part(1, k + 2)), b.mul(part(0, k + 2), part(1, k + 1))));
  return call.result(b.concat(pieces, axis));
}

Operand diag(const Call& call) {
  require(call.tensor(0)->rank() == 2, kUnknownForm);
  return call.result(call.tracer.read(*decompose(call.tracer, {"diagonal", call.arguments}).tensor));
}

Operand flip(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read(0);
  require(call.arguments[1].is_sequence(), kUnknownForm);
  IndexMap map = b.identity_map(x->rank());
  for (int axis : call.axes(1, x->rank())) {
    map[axis].offset = b.sub(x->shape[axis], b.integer(1));
    map[axis].steps[axis] = b.integer(-1);
  }
  return call.result_like(b.view(x, x->shape, map));
}

Operand roll(const Call& call) {
  Builder& b = call.b;
  const TensorRef& tensor = call.tensor(0);
  require(call.has(2) || tensor->rank() == 1, kUnknownForm);
  const int axis = call.axis(2, tensor->rank());
  Node* size = tensor->shape[axis];
  Node* shift = b.apply(Prim::Rem, {b.add(b.apply(Prim::Rem, {call.integer(1), size}), size), size});
  Node* rest = b.sub(size, shift);
  const Operand pieces = Operand::tuple(
      {Operand::of(narrow(call.tracer, tensor, axis, rest, call.tracer.settle(shift))),
       Operand::of(narrow(call.tracer, tensor, axis, b.integer(0), call.tracer.settle(rest)))});
  return concatenate({call.tracer, b, {pieces, Operand::of(b.integer(axis))}}, false);
}

/// Pads with the tensor's own elements: mirrored about each edge, or else the edge repeated.
Operand pad_from_edges(const Call& call, bool mirrors) {
  Builder& b = call.b;
  Node* x = call.read_floats(0);
  const Nodes amounts = call.integers(1);
  const int padded = static_cast<int>(amounts.size() / 2);
  require(amounts.size() % 2 == 0 && padded >= 1 && padded <= 3 && !call.has(3) &&
              (x->rank() == padded + 1 || x->rank() == padded + 2) &&
              !is_channels_last(call.tracer, call.tensor(0)),
          kUnknownForm);
  for (int pair = 0; pair < padded; ++pair) {
    const int axis = x->rank() - 1 - pair;
    Node* size = x->shape[axis];
    Nodes pieces = {x};
    for (const int side : {0, 1}) {
      Node* amount = amounts[2 * pair + side];
      require(b.decide(b.le(b.integer(0), amount)), "it crops");
      require(!mirrors || b.decide(b.lt(amount, size)), "it mirrors more than there is");
      if (!b.decide(b.lt(b.integer(0), amount))) continue;
      Shape shape = x->shape;
      shape[axis] = call.tracer.settle(amount);
      IndexMap map = b.identity_map(x->rank());
      map[axis].steps[axis] = b.integer(mirrors ? -1 : 0);
      map[axis].offset = side == 1 ? b.sub(size, b.integer(mirrors ? 2 : 1))
                         : mirrors ? amount
                                   : b.integer(0);
      pieces.insert(side == 0 ? pieces.begin() : pieces.end(), b.view(x, shape, map));
    }
    x = b.concat(pieces, axis);
  }
  return call.result(x);
}

Operand index_with_tensors(const Call& call) {
  require(call.arguments[1].is_sequence(), kUnknownForm);
  std::vector<Operand> index = call.arguments[1].items;
  require(std::ranges::count(index, Kind::Tensor, &Operand::kind) > 0, kUnknownForm);
  for (Operand& item : index) {
    // Python's indexing takes a tensor with no dimensions for an int, and gives a view.
    require(item.kind == Kind::None || tensor_of(item)->rank() > 0, kUnknownForm);
    if (item.kind == Kind::None) item = {.kind = Kind::Slice, .items = {{}, {}, {}}};
  }
  return get_item(call.tracer, call.tensor(0), Operand::tuple(std::move(index)));
}

Operand pad(const Call& call) {
  const std::string& mode = call.arguments[2].text;
  if (mode == "reflect" || mode == "replicate") return pad_from_edges(call, mode == "reflect");
  Builder& b = call.b;
  Node* x = call.read(0);
  const Nodes amounts = call.integers(1);
  require((!call.has(2) || call.arguments[2].text == "constant") && amounts.size() % 2 == 0 &&
              std::ssize(amounts) <= 2 * x->rank(),
          kUnknownForm);
  Shape shape = x->shape;
  IndexMap map = b.identity_map(x->rank());
  bool grows = false;
  for (size_t i = 0; i < amounts.size(); ++i) {
    const size_t d = shape.size() - 1 - i / 2;
    require(b.decide(b.le(b.integer(0), amounts[i])), "it crops");
    grows = grows || b.decide(b.lt(b.integer(0), amounts[i]));
    if (i % 2 == 0) map[d].offset = amounts[i];
    shape[d] = call.tracer.settle(b.add(shape[d], amounts[i]));
  }
  require(grows, "it pads by nothing");
  Node* background = call.has(3) ? convert_number(call.tracer, call.arguments[3], x->element) : b.like(x, 0);
  return call.result(
      b.update(b.broadcast(background, shape), x, map),
      is_channels_last(call.tracer, call.tensor(0)) ? channels_last_order(x->rank()) : Order{});
}

Operand triangle(const Call& call, bool upper) {
  Builder& b = call.b;
  Node* x = call.read(0);
  require(x->rank() >= 2, kUnknownForm);
  const auto position = [&](int d) { return b.spread(b.iota(x->shape[d]), x->shape, {d}); };
  Node* distance = b.sub(position(x->rank() - 1), position(x->rank() - 2));
  Node* edge = call.has(1) ? call.integer(1) : b.integer(0);
  return call.result(b.where(upper ? b.le(edge, distance) : b.le(distance, edge), x, b.like(x, 0)));
}

Operand dropout(const Call& call) {
  Builder& b = call.b;
  Node* chance = call.number(1, b.real(0), 0);
  call.tracer.check(b.both(b.le(b.real(0), chance), b.le(chance, b.real(1))));
  require(!call.flag(2) || b.decide(b.eq(chance, b.real(0))), "it draws random numbers");
  return Operand::of(call.tensor(0));
}

Operand overwrite(const Call& call, const Operand& source) {
  assign(call.tracer, call.tensor(0), source);
  return call.arguments[0];
}

}  // namespace

bool is_channels_last(Tracer& tracer, const TensorRef& tensor) {
  Builder& b = tracer.builder;
  if ((tensor->rank() != 4 && tensor->rank() != 5) ||
      b.decide(b.lt(tensor->strides.back(), tensor->strides[1])))
    return false;
  require(!tensor->loose, "its memory format depends on the path taken");
  const Order order = channels_last_order(tensor->rank());
  Node* reach = b.integer(1);
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (b.decide(b.lt(tensor->strides[*d], reach))) return false;
    if (*d == 0 && b.decide(b.eq(reach, tensor->strides[1]))) return false;
    reach = b.mul(tensor->strides[*d], bound_of(tensor->shape[*d]));
  }
  return true;
}

Order order_like(Tracer& tracer, const TensorRef& tensor, const Operand& format) {
  if (format.kind == Kind::None || format.text == "preserve_format")
    return pointwise_order(tracer.builder, tensor->shape, {&tensor, 1});
  if (format.text == "contiguous_format") return row_major_order(tensor->rank());
  require(format.text == "channels_last" && tensor->rank() == 4, kUnknownForm);
  return channels_last_order(4);
}

Rules copy_rules() {
  using C = const Call&;
  constexpr auto kArithmetic = Rule::kArithmetic;
  return {
      {"to", "input target? dtype? * device non_blocking", Rule::kFree, to},
      {"type_as", "input other", Rule::kFree, [](C c) { return convert(c, c.tensor(1)->element); }},
      {"cpu", "input", Rule::kFree, [](C c) { return Operand::of(c.tensor(0)); }},
      cast_rule("bool", Element::Bool),
      cast_rule("byte", Element::UInt8),
      cast_rule("int", Element::Int32),
      cast_rule("long", Element::Int64),
      cast_rule("float", Element::Float32),
      cast_rule("double", Element::Float64),
      {"contiguous", "input * memory_format", Rule::kFree, contiguous},
      {"dropout dropout_ feature_dropout alpha_dropout", "input p train", Rule::kFree, dropout},

      {"clone", "input * memory_format", kArithmetic,
       [](C c) { return c.result_like(c.read(0), c.arguments[1]); }},
      {"copy_", "input other", kArithmetic, [](C c) { return overwrite(c, Operand::of(c.tensor(1))); }},
      {"fill_", "input value", kArithmetic,
       [](C c) {
         require(c.arguments[1].number != nullptr, kUnknownForm);
         return overwrite(c, c.arguments[1]);
       }},
      {"zero_", "input", kArithmetic, [](C c) { return overwrite(c, Operand::of(c.b.integer(0))); }},

      {"cat concat concatenate", "tensors dim?", kArithmetic, [](C c) { return concatenate(c, false); }},
      {"stack", "tensors dim?", kArithmetic, [](C c) { return concatenate(c, true); }},
      {"index", "input indices", kArithmetic, index_with_tensors},
      {"index_select", "input dim index", kArithmetic, index_select},
      {"embedding", "weight indices padding_idx? scale_grad_by_freq? sparse?", kArithmetic, embedding},
      {"gather", "input dim index", kArithmetic, gather},
      {"index_add", "input dim index source * alpha", Rule::kHasInPlace, index_add},
      {"take_along_dim", "input indices dim", kArithmetic, take_along_dim},
      {"scatter", "input dim index src", Rule::kHasInPlace, [](C c) { return scatter(c, Prim::Update); }},
      {"scatter_add", "input dim index src", Rule::kHasInPlace, [](C c) { return scatter(c, Prim::Add); }},
      {"repeat", "input repeats...", kArithmetic, repeat},
      {"cross", "input other dim", kArithmetic, cross},
      {"linalg_cross", "input other * dim", kArithmetic, cross},
      {"diag", "input diagonal?", kArithmetic, diag},
      {"flip", "input dims...", kArithmetic, flip},
      {"roll", "input shifts dims?", kArithmetic, roll},
      {"pad", "input pad mode? value?", kArithmetic, pad},
      {"triu", "input diagonal?", Rule::kHasInPlace, [](C c) { return triangle(c, true); }},
      {"tril", "input diagonal?", Rule::kHasInPlace, [](C c) { return triangle(c, false); }},
  };
}

}  // namespace rushlight::primitives
