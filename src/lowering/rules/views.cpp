#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

constexpr int64_t kMostPieces = 64;

Operand size_of(Tracer& tracer, const Tensor& tensor) {
  std::vector<Operand> sizes;
  for (Node* size : tensor.shape) sizes.push_back(Operand::of(size));
  return Operand::tuple(std::move(sizes), tracer.find_class("torch.Size"));
}

TensorRef transpose(Tracer& tracer, const TensorRef& tensor, int a, int b) {
  std::vector<int> axes = row_major_order(tensor->rank());
  std::swap(axes[a], axes[b]);
  return permute(tracer, tensor, axes);
}

Operand slice_along(const Call& call) {
  const Operand whole = {.kind = Kind::Slice, .items = {{}, {}, {}}};
  std::vector<Operand> index(call.axis(1, call.tensor(0)->rank()), whole);
  index.push_back({.kind = Kind::Slice, .items = {call.arguments.begin() + 2, call.arguments.end()}});
  return get_item(call.tracer, call.tensor(0), Operand::tuple(std::move(index)));
}

TensorRef matrix_transpose(Tracer& tracer, const TensorRef& tensor) {
  require(tensor->rank() == 1 || tensor->rank() == 2, "it transposes a tensor that is no matrix");
  return transpose(tracer, tensor, 0, tensor->rank() - 1);
}

TensorRef detach(Tracer& tracer, const TensorRef& tensor) {
  auto detached = std::make_shared<Tensor>(*tensor);
  detached->detached = true;
  return tracer.alias(detached);
}

/// Settles the sizes, with -1 standing for the rest of `count`.
Shape infer_shape(const Call& call, Nodes sizes, Node* count) {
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
  if (inferred != nullptr) *inferred = call.tracer.settle(b.exact_quotient(count, known));
  call.tracer.unify(b.product(sizes), count);
  return sizes;
}

Operand reshape(const Call& call, const Nodes& sizes, bool may_copy) {
  const TensorRef& tensor = call.tensor(0);
  const Shape shape = infer_shape(call, sizes, call.b.product(tensor->shape));
  if (TensorRef view = call.tracer.reshaped_view(tensor, shape)) return Operand::of(view);
  require(may_copy, "the strides allow no such view");
  return call.result(call.b.reshape(call.read(0), shape));
}

Operand flatten(const Call& call) {
  Shape shape = call.tensor(0)->shape;
  const int first = call.axis(1, call.tensor(0)->rank(), 0);
  const int last = call.axis(2, call.tensor(0)->rank(), -1);
  require(first <= last, "its dimensions are out of order");
  if (first == last) return call.arguments[0];
  shape[first] = call.b.product({shape.begin() + first, shape.begin() + last + 1});
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(call, shape, true);
}

Operand unflatten(const Call& call) {
  Shape shape = call.tensor(0)->shape;
  const int axis = call.axis(1, call.tensor(0)->rank());
  require(call.arguments[2].is_sequence() && !call.arguments[2].items.empty(), "it is given no sizes");
  const Shape parts = infer_shape(call, call.integers(2), shape[axis]);
  shape.insert(shape.erase(shape.begin() + axis), parts.begin(), parts.end());
  return reshape(call, shape, false);
}

Operand squeeze(const Call& call) {
  TensorRef tensor = call.tracer.alias(call.tensor(0));
  std::vector<int> axes = call.has(1) ? call.axes(1, tensor->rank()) : row_major_order(tensor->rank());
  std::ranges::sort(axes, std::greater{});
  for (int axis : axes) {
    Node* size = tensor->shape[axis];
    if (size->equals(1)) tensor = select(call.tracer, tensor, axis, call.b.integer(0));
    if (!size->invariant) call.tracer.check(call.b.ne(size, call.b.integer(1)));
  }
  return Operand::of(tensor);
}

Operand expand(const Call& call, Nodes shape) {
  Builder& b = call.b;
  const TensorRef& tensor = call.tensor(0);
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
  require(call.arguments[0].is_sequence(), "it is given no tensors");
  std::vector<Operand> tensors = call.arguments[0].items;
  Shape shape;
  for (const Operand& each : tensors) shape = call.tracer.broadcast_shapes(shape, tensor_of(each)->shape);
  for (Operand& each : tensors) {
    const bool fits = std::ranges::equal(
        each.tensor->shape, shape, {}, [](Node* size) { return size->equals(1); },
        [](Node* size) { return size->equals(1); });
    if (!fits) each = expand({call.tracer, call.b, {each}}, shape);
  }
  return Operand::tuple(std::move(tensors));
}

Operand split(const Call& call, int axis, const Nodes& lengths) {
  std::vector<Operand> pieces;
  Node* start = call.b.integer(0);
  for (Node* length : lengths) {
    pieces.push_back(
        Operand::of(narrow(call.tracer, call.tensor(0), axis, start, call.tracer.settle(length))));
    start = call.b.add(start, length);
  }
  call.tracer.unify(start, call.tensor(0)->shape[axis]);
  return Operand::tuple(std::move(pieces));
}

Operand split_evenly(const Call& call, int axis, Node* length) {
  Builder& b = call.b;
  Node* size = call.tensor(0)->shape[axis];
  call.tracer.settle(length);
  const int64_t count = b.fix(b.add(b.div(b.sub(size, b.integer(1)), length), b.integer(1)));
  require(count <= kMostPieces, "it makes too many pieces");
  Nodes lengths(count, length);
  Node* rest = b.sub(size, b.mul(length, b.integer(count - 1)));
  if (!b.decide(b.eq(rest, length))) lengths.back() = rest;
  return split(call, axis, lengths);
}

Operand chunk(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis(2, call.tensor(0)->rank());
  const int64_t count = b.fix(call.integer(1));
  require(count > 0, "it asks for no chunks");
  Node* size = call.tensor(0)->shape[axis];
  return split_evenly(call, axis, b.add(b.div(b.sub(size, b.integer(1)), b.integer(count)), b.integer(1)));
}

Operand split_by_size(const Call& call) {
  const int axis = call.axis(2, call.tensor(0)->rank());
  return call.arguments[1].is_sequence() ? split(call, axis, call.integers(1))
                                         : split_evenly(call, axis, call.integer(1));
}

Operand unbind(const Call& call) {
  const int axis = call.axis(1, call.tensor(0)->rank());
  require(bound_of(call.tensor(0)->shape[axis])->hint <= kMostPieces, "it makes too many pieces");
  std::vector<Operand> pieces;
  for (int64_t i = 0, count = call.b.fix(call.tensor(0)->shape[axis]); i < count; ++i) {
    pieces.push_back(Operand::of(select(call.tracer, call.tensor(0), axis, call.b.integer(i))));
  }
  return Operand::tuple(std::move(pieces));
}

Operand narrow_checked(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis(1, call.tensor(0)->rank());
  Node* size = call.tensor(0)->shape[axis];
  Node* start = wrap_index(call.tracer, call.integer(2), size);
  Node* length = call.tracer.settle(call.integer(3), bound_of(size));
  call.tracer.check(b.le(length, b.sub(size, start)));
  return Operand::of(narrow(call.tracer, call.tensor(0), axis, start, length));
}

Operand diagonal(const Call& call) {
  Builder& b = call.b;
  const TensorRef& tensor = call.tensor(0);
  const int64_t offset = call.has(1) ? b.fix(call.integer(1)) : 0;
  const int first = call.axis(2, tensor->rank(), 0);
  const int second = call.axis(3, tensor->rank(), 1);
  require(first != second && offset != INT64_MIN, "a dimension is named twice");
  Shape shape;
  IndexMap map(tensor->rank(), {b.integer(0), Nodes(tensor->rank() - 1, b.integer(0))});
  for (int d = 0; d < tensor->rank(); ++d) {
    const bool is_diagonal = d == first || d == second;
    map[d].steps[is_diagonal ? tensor->rank() - 2 : shape.size()] = b.integer(1);
    if (!is_diagonal) shape.push_back(tensor->shape[d]);
  }
  map[offset < 0 ? first : second].offset = b.integer(std::abs(offset));
  shape.push_back(call.tracer.settle(b.min(b.sub(tensor->shape[first], map[first].offset),
                                           b.sub(tensor->shape[second], map[second].offset))));
  return Operand::of(call.tracer.view(tensor, shape, map));
}

Operand permute_checked(const Call& call) {
  const std::vector<int> axes = call.axes(1, call.tensor(0)->rank());
  require(std::ssize(axes) == call.tensor(0)->rank(), "it does not name every dimension");
  return Operand::of(permute(call.tracer, call.tensor(0), axes));
}

/// A tensor whose strides are known to be eager's.
const Tensor& with_known_strides(const Call& call) {
  const Tensor& tensor = *call.tensor(0);
  const Storage& storage = call.tracer.storages[tensor.storage];
  // A backward pass may be given a compact copy of an input.
  require(call.tracer.state.levels.empty() && !storage.is_merged && storage.input < 0 &&
              std::ranges::all_of(storage.base->shape, &Node::invariant),
          "its strides are not known here");
  return tensor;
}

Operand stride(const Call& call) {
  const Tensor& tensor = with_known_strides(call);
  if (call.has(1)) return Operand::of(tensor.strides[call.axis(1, tensor.rank())]);
  std::vector<Operand> strides;
  for (Node* each : tensor.strides) strides.push_back(Operand::of(each));
  return Operand::tuple(std::move(strides));
}

Nodes sizes_at(const Call& call, size_t i) {
  require(call.arguments[i].is_sequence(), "this form of the call is not decomposed");
  return call.integers(i);
}

}  // namespace

Node* wrap_index(Tracer& tracer, Node* index, Node* size) {
  Builder& b = tracer.builder;
  Node* from_end = b.lt(index, b.integer(0));
  if (from_end->invariant) from_end = b.boolean(b.decide(from_end));
  Node* position = b.where(from_end, b.add(index, size), index);
  tracer.check(b.both(b.le(b.integer(0), position), b.lt(position, size)));
  return position;
}

TensorRef select(Tracer& tracer, const TensorRef& tensor, int axis, Node* index) {
  Shape shape = tensor->shape;
  IndexMap map = tracer.builder.identity_map(tensor->rank());
  map[axis].offset = wrap_index(tracer, index, shape[axis]);
  for (IndexRow& row : map) row.steps.erase(row.steps.begin() + axis);
  shape.erase(shape.begin() + axis);
  return tracer.view(tensor, shape, map);
}

TensorRef narrow(Tracer& tracer, const TensorRef& tensor, int axis, Node* start, Node* length, Node* step) {
  Shape shape = tensor->shape;
  IndexMap map = tracer.builder.identity_map(tensor->rank());
  shape[axis] = length;
  map[axis].offset = start;
  if (step != nullptr) map[axis].steps[axis] = step;
  return tracer.view(tensor, shape, map);
}

TensorRef unsqueeze(Tracer& tracer, const TensorRef& tensor, int axis) {
  Shape shape = tensor->shape;
  IndexMap map = tracer.builder.identity_map(tensor->rank());
  for (IndexRow& row : map) row.steps.insert(row.steps.begin() + axis, tracer.builder.integer(0));
  shape.insert(shape.begin() + axis, tracer.builder.integer(1));
  return tracer.view(tensor, shape, map);
}

TensorRef permute(Tracer& tracer, const TensorRef& tensor, const std::vector<int>& axes) {
  const IndexMap identity = tracer.builder.identity_map(tensor->rank());
  Shape shape;
  IndexMap map = identity;
  for (size_t d = 0; d < axes.size(); ++d) {
    shape.push_back(tensor->shape[axes[d]]);
    map[axes[d]] = identity[d];
  }
  return tracer.view(tensor, shape, map);
}

Operand item_of(Tracer& tracer, const TensorRef& tensor) {
  Builder& b = tracer.builder;
  for (Node* size : tensor->shape) tracer.unify(size, b.integer(1));
  Node* value =
      b.view(tracer.read(*detach(tracer, tensor)), {}, IndexMap(tensor->rank(), {b.integer(0), {}}));
  require(value->batches == 0, "each row of a batch has a number of its own");
  if (value->element == Element::Bool) return Operand::of(value);
  return Operand::of(b.cast(value, is_float(value->element) ? Element::Float64 : Element::Int64));
}

Operand get_attribute(Tracer& tracer, const TensorRef& tensor, std::string_view name) {
  Builder& b = tracer.builder;
  if (name == "shape") return size_of(tracer, *tensor);
  if (name == "ndim") return Operand::of(b.integer(tensor->rank()));
  if (name == "dtype") return Operand::of(Kind::Dtype, std::string(info(tensor->element).name));
  if (name == "device") return Operand::of(Kind::Device, "cpu");
  if (name == "layout") return Operand::of(Kind::Layout, "strided");
  if (name == "requires_grad") {
    require(
        tracer.state.levels.empty() && !tensor->unrecorded && !tracer.storages[tensor->storage].lost_history,
        "whether a tensor requires grad is not known here");
    return Operand::of(b.boolean(tracer.requires_grad(*tensor)));
  }
  if (name == "is_cpu") return Operand::of(b.boolean(true));
  for (std::string_view other :
       {"is_cuda", "is_meta", "is_mps", "is_xpu", "is_nested", "is_sparse", "is_quantized", "is_mkldnn"}) {
    if (name == other) return Operand::of(b.boolean(false));
  }
  if (name == "T" && tensor->rank() == 2) return Operand::of(matrix_transpose(tracer, tensor));
  require(name == "mT" && tensor->rank() >= 2, "this attribute is not decomposed");
  return Operand::of(transpose(tracer, tensor, tensor->rank() - 2, tensor->rank() - 1));
}

Rules view_rules() {
  using C = const Call&;
  constexpr auto kFree = Rule::kFree;
  return {
      {"size", "input dim?", kFree,
       [](C c) {
         return c.has(1) ? Operand::of(c.tensor(0)->shape[c.axis(1, c.tensor(0)->rank())])
                         : size_of(c.tracer, *c.tensor(0));
       }},
      {"stride", "input dim?", kFree, stride},
      {"is_contiguous", "input", kFree,
       [](C c) { return Operand::of(c.b.boolean(is_contiguous(c.b, with_known_strides(c)))); }},
      {"dim ndimension", "input", kFree, [](C c) { return Operand::of(c.b.integer(c.tensor(0)->rank())); }},
      {"numel nelement", "input", kFree, [](C c) { return Operand::of(c.b.product(c.tensor(0)->shape)); }},
      {"is_floating_point", "input", kFree,
       [](C c) { return Operand::of(c.b.boolean(is_float(c.tensor(0)->element))); }},
      {"is_complex", "input", kFree, [](C c) { return Operand::of(c.b.boolean(c.tensor(0) == nullptr)); }},
      {"item", "input", kFree, [](C c) { return item_of(c.tracer, c.tensor(0)); }},
      {"detach", "input", kFree, [](C c) { return Operand::of(detach(c.tracer, c.tensor(0))); }},

      {"requires_grad_", "input requires_grad?", kFree,
       [](C c) {
         if (c.flag(1, true)) c.tracer.require_grad(c.tensor(0));
         require(c.flag(1, true) || !c.tracer.requires_grad(*c.tensor(0)),
                 "it stops a tensor requiring grad");
         return c.arguments[0];
       }},
      {"broadcast_tensors", "tensors", kFree, broadcast_tensors},
      {"view", "input size...", kFree, [](C c) { return reshape(c, sizes_at(c, 1), false); }},
      {"alias", "input", kFree, [](C c) { return expand(c, c.tensor(0)->shape); }},
      {"view_as", "input other", kFree, [](C c) { return reshape(c, c.tensor(1)->shape, false); }},
      {"reshape", "input shape...", kFree, [](C c) { return reshape(c, sizes_at(c, 1), true); }},
      {"reshape_as", "input other", kFree, [](C c) { return reshape(c, c.tensor(1)->shape, true); }},
      {"flatten", "input start_dim? end_dim?", kFree, flatten},
      {"unflatten", "input dim sizes", kFree, unflatten},
      {"squeeze", "input dim?", kFree, squeeze},
      {"unsqueeze", "input dim", kFree,
       [](C c) { return Operand::of(unsqueeze(c.tracer, c.tensor(0), c.axis(1, c.tensor(0)->rank() + 1))); }},
      {"expand broadcast_to", "input size...", kFree, [](C c) { return expand(c, sizes_at(c, 1)); }},
      {"expand_as", "input other", kFree, [](C c) { return expand(c, c.tensor(1)->shape); }},

      {"permute", "input dims...", kFree, permute_checked},
      {"transpose swapaxes swapdims", "input dim0 dim1", kFree,
       [](C c) {
         const int rank = c.tensor(0)->rank();
         return Operand::of(transpose(c.tracer, c.tensor(0), c.axis(1, rank), c.axis(2, rank)));
       }},
      {"t", "input", kFree, [](C c) { return Operand::of(matrix_transpose(c.tracer, c.tensor(0))); }},
      {"diagonal", "input offset? dim1? dim2?", kFree, diagonal},

      {"select", "input dim index", kFree,
       [](C c) {
         return Operand::of(select(c.tracer, c.tensor(0), c.axis(1, c.tensor(0)->rank()), c.integer(2)));
       }},
      {"slice", "input dim? start? end? step?", kFree, slice_along},
      {"narrow", "input dim start length", kFree, narrow_checked},
      {"chunk unsafe_chunk", "input chunks dim?", kFree, chunk},
      {"split", "input split_size dim?", kFree, split_by_size},
      {"split_with_sizes", "input split_sizes dim?", kFree,
       [](C c) { return split(c, c.axis(2, c.tensor(0)->rank()), sizes_at(c, 1)); }},
      {"unbind", "input dim?", kFree, unbind},
  };
}

}  // namespace rushlight::primitives
