#pragma once

#include "primitives/builder.h"

// How the builder finds the uses of a tensor that its Summary serves. A trace may be spelled as a reduction,
// as a sum of single entries, or by gathering those in a tensor first.

namespace rushlight::primitives {

// These give null where no summary helps.
Node* view_by_summary(Builder& b, const Summary& summary, const Shape& shape, const IndexMap& map);
Node* reduce_by_summary(Builder& b, Node* x, const std::vector<int>& axes);
/// For an Add or a Sub that brings in the last term of a sum.
Node* add_by_summary(Builder& b, Prim prim, Node* x, Node* y);

// These give the node, with its sum along an axis as its summary if it holds just the terms of one.
Node* with_sum_of_pieces(Builder& b, Node* concat, const Nodes& pieces, int axis);
Node* with_sum_of_writes(Builder& b, Node* update);

}  // namespace rushlight::primitives
