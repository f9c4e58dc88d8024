#pragma once

#include <map>
#include <optional>

#include "primitives/builder.h"

// Which dimensions of a node and of its operands go together, one element to one. Along those, a part of the
// node, some *rows*, follows from the same part of its operands.

namespace rushlight::primitives {

/// Stands for the dimension of an operand that is the same for all rows.
inline constexpr int kNoAxis = -1;

class Rows {
 public:
  explicit Rows(const Program& program);

  /// By their formulas, or by the guards.
  bool are_equal(const Node* size, const Node* other) const;
  /// The dimension of each operand that goes with this one of the node. Empty if the node mixes the rows.
  std::optional<std::vector<int>> operand_axes(const Node& node, int axis) const;
  /// The same for a dimension that the node sums away: one of a Reduce's operand, of a Contract's space, or
  /// of a Scatter's value.
  std::optional<std::vector<int>> folded_axes(const Node& node, int axis) const;

  /// The node for so many rows, of operands that have as many.
  Node* part_of(Builder& b, const Node& node, int axis, Node* rows, Nodes operands) const;

 private:
  std::optional<int> operand_axis(const Node& node, size_t i, int axis) const;
  std::optional<int> sole_dimension(const IndexRow& row, const Shape& space, const Node* size) const;
  std::optional<int> through(const IndexMap& map, const Shape& space, int k, const Node& operand) const;
  std::optional<int> counted_dimension(const Node& index, const Node* size) const;
  Polynomial settled(const Node* size) const;

  /// What guards make some sizes equal to.
  std::map<Polynomial, Polynomial> equals_;
};

}  // namespace rushlight::primitives
