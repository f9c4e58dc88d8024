#include "lowering/tracing/strides.h"

#include <numeric>

namespace rushlight::lowering {
namespace {

/// Positive if dimension `a` belongs outside `b`, negative if inside, and 0 if no operand says.
int compare_dimensions(Builder& builder, const Shape& shape, std::span<const TensorRef> operands, int a,
                       int b) {
  for (const TensorRef& operand : operands) {
    const auto stride = [&](int d) -> Node* {
      const int own = d - (static_cast<int>(shape.size()) - operand->rank());
      if (own < 0 || (operand->shape[own]->equals(1) && !shape[d]->equals(1))) return nullptr;
      return builder.decide(builder.eq(operand->strides[own], builder.integer(0))) ? nullptr
                                                                                   : operand->strides[own];
    };
    Node* first = stride(a);
    Node* second = stride(b);
    if (first == nullptr || second == nullptr) continue;
    if (builder.decide(builder.lt(first, second))) return -1;
    if (builder.decide(builder.lt(second, first))) return 1;
    if (builder.decide(builder.lt(bound_of(shape[b]), bound_of(shape[a])))) return 1;
  }
  return 0;
}

/// An insertion sort that steps over undecided pairs, innermost first.
Order sort_dimensions(Builder& builder, const Shape& shape, std::span<const TensorRef> operands) {
  Order order = row_major_order(static_cast<int>(shape.size()));
  std::ranges::reverse(order);
  for (size_t i = 1; i < order.size(); ++i) {
    size_t moving = i;
    for (size_t other = i; other-- > 0;) {
      const int comparison = compare_dimensions(builder, shape, operands, order[other], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  std::ranges::reverse(order);
  return order;
}

bool has_unit_dimension(const Shape& shape) {
  return std::ranges::any_of(shape, [](const Node* size) { return size->equals(1); });
}

/// Whether its elements fill a stretch of memory, in any order.
bool is_dense(Builder& builder, const Tensor& tensor) {
  Order order = row_major_order(tensor.rank());
  std::ranges::sort(order, {}, [&](int d) { return std::pair(-tensor.strides[d]->hint, d); });
  // The order is that of this call. Should another be dense in another order, the guard fails.
  for (size_t i = 1; i < order.size(); ++i)
    builder.decide(builder.le(tensor.strides[order[i]], tensor.strides[order[i - 1]]));
  return has_dense_strides(builder, tensor, order);
}

}  // namespace

Order row_major_order(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_last_order(int rank) {
  Order order = row_major_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Nodes dense_strides(Builder& builder, const Shape& shape, const Order& order) {
  Nodes strides(shape.size());
  Node* count = builder.integer(1);
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides[*d] = count;
    count = builder.mul(count, bound_of(shape[*d]));
  }
  return strides;
}

bool has_dense_strides(Builder& builder, const Tensor& tensor, const Order& order) {
  const Nodes dense = dense_strides(builder, tensor.shape, order);
  Node* same = builder.boolean(true);
  for (int d = 0; d < tensor.rank(); ++d) {
    if (!tensor.shape[d]->equals(1)) same = builder.both(same, builder.eq(tensor.strides[d], dense[d]));
  }
  return builder.decide(same);
}

bool is_contiguous(Builder& builder, const Tensor& tensor) {
  return has_dense_strides(builder, tensor, row_major_order(tensor.rank()));
}

Order pointwise_order(Builder& builder, const Shape& shape, std::span<const TensorRef> operands) {
  Order order = row_major_order(static_cast<int>(shape.size()));
  if (std::ranges::all_of(operands,
                          [&](const TensorRef& operand) { return is_contiguous(builder, *operand); }))
    return order;
  return sort_dimensions(builder, shape, operands);
}

Nodes pointwise_strides(Builder& builder, const Shape& shape, std::span<const TensorRef> operands,
                        bool has_number) {
  if (!has_unit_dimension(shape))
    return dense_strides(builder, shape, pointwise_order(builder, shape, operands));
  const auto all = [&](const auto& test) {
    return std::ranges::all_of(operands, [&](const TensorRef& operand) { return test(*operand); });
  };
  const auto is_unit = [](const Node* size) { return size->equals(1); };
  const auto has_shape = [&](const Tensor& one) {
    return std::ranges::equal(one.shape, shape, {}, is_unit, is_unit);
  };
  // TensorIterator's short cuts, for operands of one shape.
  if (!has_number && all(has_shape)) {
    const int rank = static_cast<int>(shape.size());
    if (all([&](const Tensor& one) { return is_contiguous(builder, one); }))
      return dense_strides(builder, shape, row_major_order(rank));
    if (rank == 4 &&
        all([&](const Tensor& one) { return has_dense_strides(builder, one, channels_last_order(4)); }))
      return dense_strides(builder, shape, channels_last_order(4));
    const auto same = [&](Node* a, Node* b) { return builder.decide(builder.eq(a, b)); };
    if (is_dense(builder, *operands[0]) &&
        all([&](const Tensor& one) { return std::ranges::equal(one.strides, operands[0]->strides, same); }))
      return strides_like(builder, operands[0]);
  }
  return dense_strides(builder, shape, sort_dimensions(builder, shape, operands));
}

Nodes strides_like(Builder& builder, const TensorRef& tensor) {
  const Shape& shape = tensor->shape;
  Nodes strides = dense_strides(builder, shape, pointwise_order(builder, shape, {&tensor, 1}));
  if (!has_unit_dimension(shape) || !(is_contiguous(builder, *tensor) || is_dense(builder, *tensor)))
    return strides;
  for (int d = 0; d < tensor->rank(); ++d) {
    if (shape[d]->equals(1)) strides[d] = tensor->strides[d];
  }
  return strides;
}

TensorRef laid_out(Shape shape, Nodes strides) {
  return std::make_shared<Tensor>(Tensor{.shape = std::move(shape), .strides = std::move(strides)});
}

bool may_overlap_itself(Builder& builder, const TensorRef& tensor) {
  const Order order = pointwise_order(builder, tensor->shape, {&tensor, 1});
  Node* reach = builder.integer(0);
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (bound_of(tensor->shape[*d])->equals(1)) continue;
    if (!builder.decide(builder.lt(reach, tensor->strides[*d]))) return true;
    reach = builder.add(reach, builder.mul(tensor->strides[*d],
                                           builder.sub(bound_of(tensor->shape[*d]), builder.integer(1))));
  }
  return false;
}

/// Each stretch of dimensions that is contiguous in itself must be split among whole new dimensions.
std::optional<Nodes> view_strides(Builder& builder, const Tensor& tensor, const Shape& shape) {
  Node* one = builder.integer(1);
  Nodes strides(shape.size(), one);
  if (tensor.rank() == 0) return strides;
  size_t next = shape.size();
  Node* unit = tensor.strides.back();
  Node* stretch = one;
  for (int d = tensor.rank() - 1; d >= 0; --d) {
    stretch = builder.mul(stretch, tensor.shape[d]);
    if (d > 0 && (tensor.shape[d - 1]->equals(1) ||
                  builder.decide(builder.eq(tensor.strides[d - 1], builder.mul(stretch, unit)))))
      continue;
    Node* covered = one;
    while (next > 0 && (shape[next - 1]->equals(1) || builder.decide(builder.lt(covered, stretch)))) {
      strides[--next] = builder.mul(covered, unit);
      covered = builder.mul(covered, shape[next]);
    }
    if (!builder.decide(builder.eq(covered, stretch))) return std::nullopt;
    if (d > 0) unit = tensor.strides[d - 1];
    stretch = one;
  }
  return next == 0 ? std::optional(strides) : std::nullopt;
}

}  // namespace rushlight::lowering
