#pragma once

#include "primitives/builder.h"

// The derivative of each primitive, forwards and backwards. Null stands for zero.

namespace rushlight::autodiff {

namespace payload = primitives::payload;
using primitives::Builder;
using primitives::Node;
using primitives::Nodes;
using primitives::Prim;
using primitives::Shape;

class Rules {
 public:
  /// With `keeps_graph`, the derivatives are tracked in their turn.
  Rules(Builder& builder, bool keeps_graph) : b_(builder), keeps_graph_(keeps_graph) {}

  /// The tangent of `node`, from one for each of its operands.
  Node* push(Node* node, const Nodes& tangents);
  /// What the cotangent of `node` adds to that of operand `i`.
  Node* pull(Node* node, size_t i, Node* cotangent);

 private:
  Node* value(Node* node) const { return keeps_graph_ ? node : plain_of(node); }
  /// `change` times the slope of a pointwise node along operand `i`.
  Node* scale(Node* node, size_t i, Node* change);
  Node* slope_of_unary(Prim prim, Node* x, Node* y);
  /// The share of each element of a reduction's operand in its extreme.
  Node* shares_in_extreme(Node* node);
  Node* stretch_back(const Node* reduction, Node* folded);
  Node* pull_view(const Node* node, Node* cotangent);
  Nodes values(Nodes nodes) const;

  Builder& b_;
  bool keeps_graph_;
};

/// Either may be null.
Node* add_changes(Builder& b, Node* x, Node* y);

}  // namespace rushlight::autodiff
