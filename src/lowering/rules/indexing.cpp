// Subscripts of a tensor, read and written.

#include <ranges>

#include "lowering/rules/gathering.h"

namespace rushlight::lowering {
namespace {

constexpr int64_t kMostCopiedPerWrite = 32;
constexpr int64_t kLongestEnd = 4096;
constexpr const char* kUnknownIndex = "this kind of index is not decomposed";
constexpr const char* kTransposed = "it indexes with tensors that are transposed";

TensorRef slice(Tracer& tracer, const TensorRef& tensor, int axis, const Operand& index) {
  Builder& b = tracer.builder;
  Node* size = tensor->shape[axis];
  Node* zero = b.integer(0);
  if (tracer.is_zero(size)) size = zero;
  const auto part = [&](size_t i, Node* otherwise) {
    return index.items[i].kind == Kind::None ? otherwise : index_of(tracer, index.items[i]);
  };
  Node* start = part(0, zero);
  Node* stop = part(1, size);
  Node* step = part(2, b.integer(1));
  b.check(b.lt(zero, step), Status::BadValue);

  if (tracer.is_whole && !size->invariant && start->invariant && (stop->invariant || stop == size)) {
    // A window at either end of a size that varies, as in x[:4] and x[-4:], nearly always fits.
    const auto placed = [&](Node* bound) {
      return bound != size && b.decide(b.lt(bound, zero)) ? b.add(bound, size) : bound;
    };
    Node* first = placed(start);
    Node* length = b.sub(placed(stop), first);
    if (length->invariant && step->equals(1) && b.decide(b.lt(zero, length)) &&
        tracer.speculate(b.both(b.le(zero, first), b.le(placed(stop), size))))
      return narrow(tracer, tensor, axis, first, tracer.settle(length));
  }
  Node* limit = bound_of(size);
  if (tracer.is_whole && !size->invariant) {
    // A short end of it is short, however long it grows.
    if (stop->is_constant() && stop->hint > 0 && stop->hint <= kLongestEnd) limit = stop;
    if (start->is_constant() && start->hint < 0 && start->hint >= -kLongestEnd)
      limit = b.integer(-start->hint);
  }
  // A window that moves, as in x[i:i + 4], keeps a fixed size as long as it is inside.
  const bool moves = !start->invariant && b.sub(stop, start)->invariant;
  if (!moves || !tracer.speculate(b.both(b.both(b.le(zero, start), b.le(start, stop)), b.le(stop, size)))) {
    const auto choose = [&](Node* condition, Node* x, Node* y) {
      return condition->invariant ? (b.decide(condition) ? x : y) : b.where(condition, x, y);
    };
    const auto clamp = [&](Node* bound) {
      if (bound == size || bound == zero) return bound;
      bound = choose(b.lt(bound, zero), b.add(bound, size), bound);
      return choose(b.lt(bound, zero), zero, choose(b.lt(size, bound), size, bound));
    };
    start = clamp(start);
    stop = clamp(stop);
  }
  Node* distance = b.sub(stop, start);
  if (!distance->invariant) distance = b.max(distance, zero);
  // Such a view can be left out of a `cat`, or filled to no effect. Whatever would read it refuses.
  if (distance->invariant && b.decide(b.le(distance, zero)))
    return narrow(tracer, tensor, axis, start, tracer.is_whole ? tracer.zero_size : zero, step);
  Node* length = step->equals(1)
                     ? distance
                     : b.add(b.div(distance, step),
                             b.cast(b.lt(zero, b.apply(Prim::Rem, {distance, step})), Element::Int64));
  return narrow(tracer, tensor, axis, start, tracer.settle(length, limit), step);
}

/// What is left after the indices that make views.
struct Indexed {
  TensorRef view;
  /// The tensor that indexes each of its dimensions, where one does.
  std::map<int, TensorRef> tensors;
};

Indexed apply_basic_indices(Tracer& tracer, const TensorRef& tensor, const Operand& index) {
  const std::span<const Operand> items =
      index.kind == Kind::Tuple ? std::span(index.items) : std::span(&index, 1);
  require(index.opaque == nullptr, index.opaque);
  const int64_t consumed =
      std::ranges::count_if(items, [](const Operand& item) { return !item.is(Kind::None | Kind::Ellipsis); });
  require(consumed <= tensor->rank() && std::ranges::count(items, Kind::Ellipsis, &Operand::kind) <= 1,
          "there are too many indices");
  Indexed result{tracer.alias(tensor)};
  int axis = 0;
  for (const Operand& item : items) {
    if (item.kind == Kind::Int) {
      result.view = select(tracer, result.view, axis, integer_of(item));
    } else if (item.kind == Kind::Slice) {
      result.view = slice(tracer, result.view, axis++, item);
    } else if (item.kind == Kind::None) {
      result.view = unsqueeze(tracer, result.view, axis++);
    } else if (item.kind == Kind::Ellipsis) {
      axis += tensor->rank() - static_cast<int>(consumed);
    } else if (item.kind == Kind::List) {
      require(!item.items.empty() &&
                  std::ranges::count(item.items, Kind::Int, &Operand::kind) == std::ssize(item.items),
              kUnknownIndex);
      result.tensors[axis++] = decompose(tracer, {"tensor", {item}}).tensor;
    } else {
      require(item.kind == Kind::Tensor, kUnknownIndex);
      require(is_index_type(tensor_of(item)->element), "the size of a masked selection depends on the data");
      // Under vmap, each row has an index of its own.
      if (item.tensor->rank() == 0 && tracer.read(*item.tensor)->batches == 0) {
        result.view = select(tracer, result.view, axis, item_of(tracer, item.tensor).number);
      } else {
        // Eager takes each turn of the loop by itself, and waits for the index.
        require(!tracer.is_on_gpu || item.tensor->rank() > 0 || !tracer.is_inside(Level::Transform::Rows),
                "on a GPU, a batch of rows cannot raise for the index of one");
        result.tensors[axis++] = item.tensor;
      }
    }
  }
  return result;
}

bool is_in_order(Tracer& tracer, const TensorRef& tensor) {
  Order order = order_like(tracer, tensor);
  std::erase_if(order, [&](int d) { return tensor->shape[d]->equals(1); });
  return std::ranges::is_sorted(order);
}

bool is_in_order(Tracer& tracer, const Indexed& indexed) {
  const auto goes_in_order = [&](const TensorRef& one) { return is_in_order(tracer, one); };
  return goes_in_order(indexed.view) &&
         std::ranges::all_of(std::views::values(indexed.tensors), goes_in_order);
}

/// Where the indices' dimensions go: in the place of the indexed ones if those are adjacent, or else first.
int place_of_indices(const Indexed& indexed) {
  const int first = indexed.tensors.begin()->first;
  return indexed.tensors.rbegin()->first - first + 1 == std::ssize(indexed.tensors) ? first : 0;
}

/// Eager iterates over the indices, and over the source as if it stood still along their dimensions.
Nodes strides_of_selection(Builder& b, const Indexed& indexed, const Shape& shape) {
  const int place = place_of_indices(indexed);
  Nodes still;
  for (int d = 0; d < indexed.view->rank(); ++d) {
    if (!indexed.tensors.contains(d)) still.push_back(indexed.view->strides[d]);
  }
  const int end = place + static_cast<int>(shape.size() - still.size());
  still.insert(still.begin() + place, end - place, b.integer(0));
  std::vector<TensorRef> operands = {laid_out(shape, still)};
  Shape padded(shape.size(), b.integer(1));
  std::copy(shape.begin() + place, shape.begin() + end, padded.begin() + place);
  for (const TensorRef& index : std::views::values(indexed.tensors)) {
    Nodes strides(shape.size(), b.integer(0));
    for (int d = 0; d < index->rank(); ++d) {
      if (!index->shape[d]->equals(1)) strides[end - index->rank() + d] = index->strides[d];
    }
    // A reshape gives its dimensions of size 1 their strides.
    if (end > place && std::ranges::all_of(padded, &Node::invariant)) {
      Tensor given{.shape = {shape.begin() + place, shape.begin() + end},
                   .strides = {strides.begin() + place, strides.begin() + end}};
      if (given.shape.back()->equals(1)) given.strides.back() = index->strides.back();
      strides = view_strides(b, given, padded).value_or(strides);
    }
    operands.push_back(laid_out(padded, strides));
  }
  return pointwise_strides(b, shape, operands, false);
}

/// One index for each dimension of the view, all in the shape of the result.
Nodes indices_of(Tracer& tracer, const Indexed& indexed) {
  Builder& b = tracer.builder;
  const Tensor& source = *indexed.view;
  Shape picked;
  for (const auto& [axis, index] : indexed.tensors) picked = tracer.broadcast_shapes(picked, index->shape);
  const int place = place_of_indices(indexed);
  Shape shape;
  std::vector<int> places(source.rank());
  for (int d = 0; d < source.rank(); ++d) {
    if (d == place) shape.insert(shape.end(), picked.begin(), picked.end());
    places[d] = static_cast<int>(shape.size());
    if (!indexed.tensors.contains(d)) shape.push_back(source.shape[d]);
  }
  Nodes indices;
  for (int d = 0; d < source.rank(); ++d) {
    const auto index = indexed.tensors.find(d);
    if (index == indexed.tensors.end()) {
      indices.push_back(b.spread(b.iota(source.shape[d]), shape, {places[d]}));
      continue;
    }
    Node* positions = positions_from(tracer, tracer.read(*index->second), source.shape[d], /*may_wrap=*/true);
    std::vector<int> axes = row_major_order(positions->rank());
    for (int& axis : axes) axis += place + static_cast<int>(picked.size()) - positions->rank();
    indices.push_back(b.spread(positions, shape, axes));
  }
  return indices;
}

}  // namespace

Operand get_item(Tracer& tracer, const TensorRef& tensor, const Operand& index) {
  const Indexed indexed = apply_basic_indices(tracer, tensor, index);
  if (indexed.tensors.empty()) return Operand::of(indexed.view);
  // CUDA makes several indices contiguous if their strides differ.
  require(!tracer.is_on_gpu || indexed.tensors.size() == 1 || is_in_order(tracer, indexed), kTransposed);
  const Nodes indices = indices_of(tracer, indexed);
  Node* picked = tracer.builder.gather(tracer.read(*indexed.view), indices[0]->shape, indices);
  return Operand::of(
      tracer.make_strided(picked, strides_of_selection(tracer.builder, indexed, picked->shape)));
}

void set_item(Tracer& tracer, const TensorRef& tensor, const Operand& index, const Operand& value,
              Prim combine) {
  Builder& b = tracer.builder;
  if (index.tensor && index.tensor->element == Element::Bool && index.tensor->rank() > 0 &&
      value.number != nullptr) {
    require(
        index.tensor->rank() <= tensor->rank() && !tracer.may_alias(index.tensor->storage, tensor->storage),
        kUnknownIndex);
    for (int d = 0; d < index.tensor->rank(); ++d) tracer.unify(index.tensor->shape[d], tensor->shape[d]);
    Node* mask = b.spread(tracer.read(*index.tensor), tensor->shape, row_major_order(index.tensor->rank()));
    return tracer.write(tensor,
                        b.where(mask, convert_number(tracer, value, tensor->element), tracer.read(*tensor)));
  }
  // Whether eager waits for such an index depends on its version, and on the operator.
  const auto is_scalar = [](const Operand& item) { return item.tensor && item.tensor->rank() == 0; };
  require(!tracer.is_on_gpu || (!is_scalar(index) && std::ranges::none_of(index.items, is_scalar)),
          "on a GPU, a write at an index with no dimensions is left to the library");
  const Indexed indexed = apply_basic_indices(tracer, tensor, index);
  if (!indexed.tensors.empty()) {
    require(value.number != nullptr || tensor_of(value)->element == tensor->element, "its dtypes differ");
    const auto overlaps = [&](const TensorRef& other) {
      return other && tracer.may_alias(other->storage, tensor->storage);
    };
    require(!overlaps(value.tensor) && std::ranges::none_of(std::views::values(indexed.tensors), overlaps),
            "an operand may overlap the tensor that it is written to");
    // Of two values for one place, the one that stays depends on the order in which eager goes.
    require(is_in_order(tracer, indexed), kTransposed);
    const Nodes indices = indices_of(tracer, indexed);
    Node* written =
        value.tensor ? tracer.read(*value.tensor) : convert_number(tracer, value, tensor->element);
    // Writing a few places of a large input must not cost a copy of it all.
    require(tracer.storages[tensor->storage].input < 0 || tracer.is_whole ||
                b.decide(b.le(b.product(tensor->shape),
                              b.mul(b.product(indices[0]->shape), b.integer(kMostCopiedPerWrite)))),
            "it writes to a part of a large input");
    return tracer.write(indexed.view, b.scatter(combine, tracer.read(*indexed.view),
                                                tracer.stretch(written, indices[0]->shape), indices));
  }
  Operand source = value;
  while (source.tensor && source.tensor->rank() > indexed.view->rank() &&
         source.tensor->shape[0]->equals(1)) {
    source = Operand::of(select(tracer, source.tensor, 0, b.integer(0)));
  }
  assign(tracer, indexed.view, source);
}

void assign(Tracer& tracer, const TensorRef& destination, const Operand& source) {
  Node* value = nullptr;
  if (source.number != nullptr) {
    value = convert_number(tracer, source, destination->element);
    // Only a tensor that the region has made, and that has no history, shows nothing of such a write.
    if (destination->is_empty() &&
        tracer.storages[destination->storage].roots == std::set{destination->storage} &&
        tracer.storages[destination->storage].input < 0 && !tracer.saved.contains(destination->storage) &&
        !tracer.requires_grad(*tracer.storages[destination->storage].base))
      return;
  } else {
    const Tensor& from = *tensor_of(source);
    // `x[i] += y` ends by copying a view that has just been written onto itself.
    const bool is_written =
        tracer.content_of(from.storage, tracer.state).value != tracer.storages[from.storage].initial;
    if (from.storage == destination->storage && from.steps == destination->steps && is_written) return;
    tracer.forbid_partial_overlap(*destination, from);
    value = tracer.builder.cast(tracer.read(from), destination->element);
  }
  tracer.write(destination, tracer.stretch(value, destination->shape));
}

}  // namespace rushlight::lowering
