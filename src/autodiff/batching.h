#pragma once

#include <unordered_map>

#include "autodiff/rules.h"

namespace rushlight::autodiff {

/// Turns what is computed for any one Row into what is computed for them all.
class Batch {
 public:
  Batch(Builder& builder, int number, Node* size) : b_(builder), number_(number), size_(size) {}

  Node* row(Node* x) { return b_.row(x, number_); }
  /// Any one of the unit vectors in the shape of `like`, which has as many elements as there are rows.
  Node* unit_vector(const Node* like);
  bool varies(const Node* node) const { return ((node->batches >> number_) & 1U) != 0; }

  /// The value for each row, along a new first dimension.
  Node* stack(Node* node);
  /// The sum over the rows. It is taken as early as linearity allows, so that no more is computed for each
  /// row than must be.
  Node* total(Node* node);

 private:
  /// Recursion goes no deeper, since a long program would overflow the stack.
  static constexpr int kDeepest = 500;

  Node* known_stack(const Node* node) const;
  void stack_ancestors(Node* node);
  Shape stacked_shape(Shape shape) const;
  /// For an operand that may be a scalar.
  Node* stack_as(Node* operand, const Shape& shape);
  primitives::IndexMap stack_map(const primitives::IndexMap& map, int rank);
  Nodes stack_indices(std::span<Node* const> indices, const Shape& shape, bool with_row);
  Node* stack_product(const Node* node);
  Node* stack_varying(Node* node);
  Node* total_of_product(Node* node);
  Node* total_of_varying(Node* node);

  Builder& b_;
  int number_;
  Node* size_;
  int depth_ = 0;
  std::unordered_map<const Node*, Node*> stacks_;
  std::unordered_map<const Node*, Node*> totals_;
};

}  // namespace rushlight::autodiff
