#pragma once

#include "lowering/tracing/operand.h"
#include "primitives/builder.h"

// Eager's rules for the strides of results, on symbolic sizes. Each comparison becomes a guard.

namespace rushlight::lowering {

inline constexpr int kHighestRank = 8;

/// Dimensions, outermost first.
using Order = std::vector<int>;

Order row_major_order(int rank);
Order channels_last_order(int rank);
Nodes dense_strides(Builder& builder, const Shape& shape, const Order& order);
/// Dimensions of size 1 do not count.
bool has_dense_strides(Builder& builder, const Tensor& tensor, const Order& order);
bool is_contiguous(Builder& builder, const Tensor& tensor);

/// The order of a pointwise result of this shape, as TensorIterator picks it.
Order pointwise_order(Builder& builder, const Shape& shape, std::span<const TensorRef> operands);
/// Its strides, down to those of dimensions of size 1, which decide a later operator's memory format.
/// `has_number` says that a Python number is among the operands too.
Nodes pointwise_strides(Builder& builder, const Shape& shape, std::span<const TensorRef> operands,
                        bool has_number);
/// The strides of `empty_like`, `clone` and a cast.
Nodes strides_like(Builder& builder, const TensorRef& tensor);
/// A tensor that is only a layout, for one that eager makes on the way to a result.
TensorRef laid_out(Shape shape, Nodes strides);
/// Whether two of its indices may name one element.
bool may_overlap_itself(Builder& builder, const TensorRef& tensor);
/// The strides of `tensor.view(shape)`, if there is such a view.
std::optional<Nodes> view_strides(Builder& builder, const Tensor& tensor, const Shape& shape);

}  // namespace rushlight::lowering
