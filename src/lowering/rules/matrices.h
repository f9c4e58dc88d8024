#pragma once

#include <limits>

#include "lowering/rules/rule.h"

// What the rules of linear algebra share. A *matrix* is the last two dimensions of a node.

namespace rushlight::lowering {

inline Node* rows_of(const Node* matrices) { return matrices->shape.end()[-2]; }
inline Shape batch_of(const Node* matrices) { return {matrices->shape.begin(), matrices->shape.end() - 2}; }
inline Shape with_sizes(Shape batch, const Shape& own) {
  batch.insert(batch.end(), own.begin(), own.end());
  return batch;
}

inline double epsilon_of(Element element) {
  return element == Element::Float32 ? std::numeric_limits<float>::epsilon()
                                     : std::numeric_limits<double>::epsilon();
}

inline Node* read_matrices(const Call& call, std::string_view name) {
  require(call.tensor(name)->element >= Element::Float32, "it is decomposed for float32 and float64 only");
  require(call.tensor(name)->rank() >= 2, kUnknownForm);
  return call.read(name);
}

/// Both sizes of each are one node.
inline Node* read_squares(const Call& call, std::string_view name) {
  Node* x = read_matrices(call, name);
  Node* size = call.tracer.unify(rows_of(x), x->shape.back());
  return call.b.view(x, with_sizes(batch_of(x), {size, size}), call.b.identity_map(x->rank()));
}

/// Of square matrices, or the first columns of a wide one.
inline Node* diagonal_of(Builder& b, Node* matrices) {
  std::vector<int> dimensions = row_major_order(matrices->rank());
  --dimensions.back();
  return b.view(matrices, with_sizes(batch_of(matrices), {rows_of(matrices)}),
                b.picking_map(dimensions, matrices->rank() - 1));
}

inline Node* identity_like(Builder& b, const Node* matrices) {
  return b.cast(b.eq(b.diagonals(matrices->shape), b.integer(0)), matrices->element);
}

/// One number for each column, stretched over matrices of this shape.
inline Node* down_columns(Builder& b, Node* numbers, const Shape& shape) {
  std::vector<int> axes = row_major_order(numbers->rank());
  ++axes.back();
  return b.spread(numbers, shape, axes);
}

/// The lesser of two sizes, as one of them.
inline Node* lesser(Builder& b, Node* first, Node* second) {
  return b.decide(b.le(first, second)) ? first : second;
}

}  // namespace rushlight::lowering
