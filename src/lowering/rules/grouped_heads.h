#pragma once

#include "lowering/tracing/operand.h"

// Code with grouped heads often repeats each head of its keys and values, by `expand` and `reshape` or by
// `repeat_interleave`. With the dimension of heads split in two, the copy is only a view.

namespace rushlight::lowering {

/// How often `x` repeats each slice of another value along an axis, or null.
Node* repeats_along(const Node& x, int axis);

/// `x`, with an axis split into groups of `repeats`. What follows from a tensor that repeats so, by views,
/// pointwise work and matrix products, is made again without the copy.
Node* in_groups(Builder& b, Node* x, int axis, Node* repeats);

}  // namespace rushlight::lowering
