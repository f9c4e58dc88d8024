// Operators that give another way to see the same memory.

#include "lowering/rules/leaves.h"

namespace rushlight::lowering {
namespace {

/// Each is a view of its own, and most go on to have code of their own.
int64_t most_pieces(const Call& call) { return call.tracer.is_whole ? 4096 : 64; }

Operand slice_along(const Call& call) {
  const Operand whole = {.kind = Kind::Slice, .items = {{}, {}, {}}};
  std::vector<Operand> index(call.axis("dim", call.tensor("input")->rank()), whole);
  index.push_back({.kind = Kind::Slice, .items = {call["start"], call["end"], call["step"]}});
  return get_item(call.tracer, call.tensor("input"), Operand::tuple(std::move(index)));
}

/// How many times `known` goes into the elements of a shape. Where that is one of its sizes, as in
/// `rows.reshape(-1, width)`, it is that very node.
Node* size_left_by(const Call& call, const Shape& from, Node* known) {
  Builder& b = call.b;
  Node* quotient = b.exact_quotient(b.product(from), known);
  if (quotient->prim != Prim::Div || !quotient->invariant || call.tracer.is_whole || from.size() < 2)
    return quotient;
  Node* width = b.product({from.begin() + 1, from.end()});
  return width->hint == known->hint && b.decide(b.eq(width, known)) ? from[0] : quotient;
}

/// Settles the sizes, with -1 standing for the rest of the elements of `from`.
Shape infer_shape(const Call& call, Nodes sizes, const Shape& from) {
  Builder& b = call.b;
  Node** inferred = nullptr;
  Node* known = b.integer(1);
  for (Node*& size : sizes) {
    if (inferred == nullptr && size->invariant && b.decide(b.eq(size, b.integer(-1)))) {
      inferred = &size;
    } else {
      size = call.tracer.settle(size);
      known = b.mul(known, size);
    }
  }
  if (inferred != nullptr) *inferred = call.tracer.settle(size_left_by(call, from, known));
  call.tracer.unify(b.product(sizes), b.product(from));
  return sizes;
}

Operand reshape(const Call& call, const Nodes& sizes, bool may_copy) {
  const TensorRef& tensor = call.tensor("input");
  const Shape shape = infer_shape(call, sizes, tensor->shape);
  if (TensorRef view = call.tracer.reshaped_view(tensor, shape)) return Operand::of(view);
  require(may_copy, "the strides allow no such view");
  return call.result(call.b.reshape(call.read("input"), shape));
}

Operand flatten(const Call& call) {
  Shape shape = call.tensor("input")->shape;
  if (shape.empty() && !call.has("start_dim") && !call.has("end_dim"))
    return reshape(call, {call.b.integer(1)}, true);
  const int first = call.axis("start_dim", call.tensor("input")->rank(), 0);
  const int last = call.axis("end_dim", call.tensor("input")->rank(), -1);
  require(first <= last, "its dimensions are out of order");
  if (first == last) return call["input"];
  shape[first] = call.b.product({shape.begin() + first, shape.begin() + last + 1});
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(call, shape, true);
}

Operand unflatten(const Call& call) {
  Shape shape = call.tensor("input")->shape;
  const int axis = call.axis("dim", call.tensor("input")->rank());
  require(call["sizes"].is_sequence() && !call["sizes"].items.empty(), "it is given no sizes");
  const Shape parts = infer_shape(call, call.integers("sizes"), {shape[axis]});
  shape.insert(shape.erase(shape.begin() + axis), parts.begin(), parts.end());
  return reshape(call, shape, false);
}

Operand squeeze(const Call& call) {
  TensorRef tensor = call.tracer.alias(call.tensor("input"));
  std::vector<int> axes =
      call.has("dim") ? call.axes("dim", std::max(tensor->rank(), 1)) : row_major_order(tensor->rank());
  if (tensor->rank() == 0) axes.clear();
  std::ranges::sort(axes, std::greater{});
  for (int axis : axes) {
    Node* size = tensor->shape[axis];
    bool is_unit = size->equals(1);
    if (!size->invariant && !call.tracer.is_zero(size)) {
      Node* stays = call.b.ne(size, call.b.integer(1));
      is_unit = !(call.tracer.is_whole ? call.tracer.assume(stays) : call.tracer.speculate(stays));
    }
    if (is_unit) tensor = select(call.tracer, tensor, axis, call.b.integer(0));
  }
  return Operand::of(tensor);
}

Operand expand(const Call& call, const TensorRef& tensor, Nodes shape) {
  Builder& b = call.b;

  const int added = static_cast<int>(shape.size()) - tensor->rank();
  require(added >= 0, "it is given too few sizes");
  IndexMap map(tensor->rank(), {b.integer(0), Nodes(shape.size(), b.integer(0))});
  for (int d = 0; d < std::ssize(shape); ++d) {
    Node* own = d < added ? nullptr : tensor->shape[d - added];
    const bool keeps = own != nullptr && shape[d]->invariant && b.decide(b.eq(shape[d], b.integer(-1)));
    shape[d] = keeps ? own : call.tracer.settle(shape[d]);
    if (own == nullptr || (own->equals(1) && !shape[d]->equals(1))) continue;
    shape[d] = call.tracer.unify(own, shape[d]);
    map[d - added].steps[d] = b.integer(1);
  }
  Tensor made = *call.tracer.view(tensor, shape, map);
  if (tensor->rank() == 0) std::ranges::fill(made.strides, b.integer(0));
  return Operand::of(std::make_shared<Tensor>(std::move(made)));
}

Operand broadcast_tensors(const Call& call) {
  require(call["tensors"].is_sequence(), "it is given no tensors");
  std::vector<Operand> tensors = call["tensors"].items;
  Shape shape;
  for (const Operand& each : tensors) shape = call.tracer.broadcast_shapes(shape, tensor_of(each)->shape);
  for (Operand& each : tensors) {
    const bool fits = std::ranges::equal(
        each.tensor->shape, shape, {}, [](Node* size) { return size->equals(1); },
        [](Node* size) { return size->equals(1); });
    if (!fits) each = expand(call, each.tensor, shape);
  }
  return Operand::tuple(std::move(tensors));
}

Operand split(const Call& call, int axis, const Nodes& lengths) {
  std::vector<Operand> pieces;
  Node* start = call.b.integer(0);
  for (Node* length : lengths) {
    pieces.push_back(
        Operand::of(narrow(call.tracer, call.tensor("input"), axis, start, call.tracer.settle(length))));
    start = call.b.add(start, length);
  }
  call.tracer.unify(start, call.tensor("input")->shape[axis]);
  return Operand::tuple(std::move(pieces));
}

Operand split_evenly(const Call& call, int axis, Node* length) {
  Builder& b = call.b;
  Node* size = call.tensor("input")->shape[axis];
  call.tracer.settle(length);
  const int64_t count = b.fix(b.add(b.div(b.sub(size, b.integer(1)), length), b.integer(1)));
  require(count <= most_pieces(call), "it makes too many pieces");
  Nodes lengths(count, length);
  Node* rest = b.sub(size, b.mul(length, b.integer(count - 1)));
  if (!b.decide(b.eq(rest, length))) lengths.back() = rest;
  return split(call, axis, lengths);
}

Operand chunk(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis("dim", call.tensor("input")->rank());
  const int64_t count = b.fix(call.integer("chunks"));
  require(count > 0, "it asks for no chunks");
  Node* size = call.tensor("input")->shape[axis];
  return split_evenly(call, axis, b.add(b.div(b.sub(size, b.integer(1)), b.integer(count)), b.integer(1)));
}

Operand split_by_size(const Call& call) {
  const int axis = call.axis("dim", call.tensor("input")->rank());
  return call["split_size"].is_sequence() ? split(call, axis, call.integers("split_size"))
                                          : split_evenly(call, axis, call.integer("split_size"));
}

Operand unbind(const Call& call) {
  const int axis = call.axis("dim", call.tensor("input")->rank());
  require(bound_of(call.tensor("input")->shape[axis])->hint <= most_pieces(call), "it makes too many pieces");
  std::vector<Operand> pieces;
  for (int64_t i = 0, count = call.b.fix(call.tensor("input")->shape[axis]); i < count; ++i) {
    pieces.push_back(Operand::of(select(call.tracer, call.tensor("input"), axis, call.b.integer(i))));
  }
  return Operand::tuple(std::move(pieces));
}

Operand narrow_checked(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis("dim", call.tensor("input")->rank());
  Node* size = call.tensor("input")->shape[axis];
  Node* start = wrap_index(call.tracer, call.integer("start"), size);
  Node* length = call.tracer.settle(call.integer("length"), bound_of(size));
  call.tracer.check(b.le(length, b.sub(size, start)), Status::BadSize);
  return Operand::of(narrow(call.tracer, call.tensor("input"), axis, start, length));
}

Operand diagonal(const Call& call) {
  Builder& b = call.b;
  const TensorRef& tensor = call.tensor("input");
  const int64_t offset = call.has("offset") ? b.fix(call.integer("offset")) : 0;
  const int first = call.axis("dim1", tensor->rank(), 0);
  const int second = call.axis("dim2", tensor->rank(), 1);
  require(first != second && offset != INT64_MIN, "a dimension is named twice");
  Shape shape;
  IndexMap map(tensor->rank(), {b.integer(0), Nodes(tensor->rank() - 1, b.integer(0))});
  for (int d = 0; d < tensor->rank(); ++d) {
    const bool is_diagonal = d == first || d == second;
    map[d].steps[is_diagonal ? tensor->rank() - 2 : shape.size()] = b.integer(1);
    if (!is_diagonal) shape.push_back(tensor->shape[d]);
  }
  map[offset < 0 ? first : second].offset = b.integer(std::abs(offset));
  Node* length =
      b.min(b.sub(tensor->shape[first], map[first].offset), b.sub(tensor->shape[second], map[second].offset));
  shape.push_back(call.tracer.settle(offset == 0 ? length : b.max(length, b.integer(0))));
  return Operand::of(call.tracer.view(tensor, shape, map));
}

Operand permute_checked(const Call& call) {
  const std::vector<int> axes = call.axes("dims", call.tensor("input")->rank());
  require(std::ssize(axes) == call.tensor("input")->rank(), "it does not name every dimension");
  return Operand::of(permute(call.tracer, call.tensor("input"), axes));
}

Nodes sizes_in(const Call& call, std::string_view name) {
  require(call[name].is_sequence(), kUnknownForm);
  return call.integers(name);
}

/// Such as `unsqueeze_`, which makes the tensor object itself into that view.
Rule reshaping_in_place(std::string_view name, std::string_view parameters) {
  return {name, parameters, [=](const Call& call) {
            Tracer& tracer = call.tracer;
            const TensorRef& tensor = call.tensor("input");
            const Storage& storage = tracer.storages[tensor->storage];
            // Another path, or another turn of a loop, would see the change too.
            const Body& body = call.b.current();
            require(tracer.is_whole && body.owner == nullptr &&
                        std::ranges::count(body.nodes, Prim::When, &Node::prim) == 0,
                    "it changes the shape of a tensor in place");
            require((storage.input < 0 || !tensor->is_base) && !storage.is_merged && !storage.is_stand_in &&
                        !tracer.requires_grad(*tensor),
                    "it changes the shape of a tensor that is made elsewhere");
            const Tensor view = *decompose(tracer, {name.substr(0, name.size() - 1), call.arguments}).tensor;
            const auto before =
                std::make_shared<Tensor>(std::exchange(*std::const_pointer_cast<Tensor>(tensor), view));
            if (storage.base == tensor) tracer.storages[tensor->storage].base = before;
            tracer.changes.push_back(
                {tensor, before, [=] { *std::const_pointer_cast<Tensor>(tensor) = *before; }});
            return call["input"];
          }};
}

Operand require_grad(const Call& call) {
  set_requires_grad(call.tracer, call.tensor("input"), call.flag("requires_grad", true));
  return call["input"];
}

}  // namespace

Rules view_rules() {
  using C = const Call&;
  return {
      {"detach", "input", [](C c) { return Operand::of(detach(c.tracer, c.tensor("input"))); }},
      {"requires_grad_", "input requires_grad?", require_grad},
      {"alias", "input", [](C c) { return expand(c, c.tensor("input"), c.tensor("input")->shape); }},
      {"view", "input size...", [](C c) { return reshape(c, sizes_in(c, "size"), /*may_copy=*/false); }},
      {"view_as", "input other",
       [](C c) { return reshape(c, c.tensor("other")->shape, /*may_copy=*/false); }},
      {"reshape", "input shape...", [](C c) { return reshape(c, sizes_in(c, "shape"), /*may_copy=*/true); }},
      {"reshape_as", "input other",
       [](C c) { return reshape(c, c.tensor("other")->shape, /*may_copy=*/true); }},
      {"flatten", "input start_dim? end_dim?", flatten},
      {"unflatten", "input dim sizes", unflatten},
      {"squeeze", "input dim?", squeeze},
      {"unsqueeze", "input dim",
       [](C c) {
         return Operand::of(
             unsqueeze(c.tracer, c.tensor("input"), c.axis("dim", c.tensor("input")->rank() + 1)));
       }},
      {"expand", "input size...", [](C c) { return expand(c, c.tensor("input"), sizes_in(c, "size")); }},
      {"expand_as", "input other",
       [](C c) { return expand(c, c.tensor("input"), c.tensor("other")->shape); }},
      {"broadcast_tensors", "tensors", broadcast_tensors},
      {"permute", "input dims...", permute_checked},
      {"transpose", "input dim0 dim1",
       [](C c) {
         const int rank = c.tensor("input")->rank();
         return Operand::of(
             transpose(c.tracer, c.tensor("input"), c.axis("dim0", rank), c.axis("dim1", rank)));
       }},
      {"t", "input", [](C c) { return Operand::of(matrix_transpose(c.tracer, c.tensor("input"))); }},
      reshaping_in_place("unsqueeze_", "input dim"),
      reshaping_in_place("squeeze_", "input dim?"),
      reshaping_in_place("transpose_", "input dim0 dim1"),
      reshaping_in_place("t_", "input"),
      {"diagonal", "input offset? dim1? dim2?", diagonal},
      {"select", "input dim index",
       [](C c) {
         return Operand::of(select(c.tracer, c.tensor("input"), c.axis("dim", c.tensor("input")->rank()),
                                   c.integer("index")));
       }},
      {"slice", "input dim? start? end? step?", slice_along},
      {"narrow", "input dim start length", narrow_checked},
      {"chunk", "input chunks dim?", chunk},
      {"split", "input split_size dim?", split_by_size},
      {"split_with_sizes", "input split_sizes dim?",
       [](C c) { return split(c, c.axis("dim", c.tensor("input")->rank()), sizes_in(c, "split_sizes")); }},
      {"unbind", "input dim?", unbind},
  };
}

}  // namespace rushlight::lowering
