#pragma once

#include <optional>

#include "autodiff/rules.h"

// A *slim* tensor stands for a larger one of the same rank. It has size 1 in each dimension along which that
// is the same everywhere, so that nothing is computed for each element of such a dimension.

namespace rushlight::autodiff {

using Axes = std::vector<int>;

inline bool is_one(const Node* size) { return size->equals(1); }
/// The dimension that a row follows one to one, or -1.
int sole_dimension(const primitives::IndexRow& row);
/// The row that a tensor of indices spells, if it is a view of an Iota.
std::optional<primitives::IndexRow> counting_row(Builder& b, const Node* index);
/// From the index without some axes to that of this rank, with 0 for those.
primitives::IndexMap putting_back(Builder& b, int rank, const Axes& axes);

/// Arithmetic on slim tensors of one rank. A scalar may stand for any of them.
class Slim {
 public:
  explicit Slim(Builder& b) : b_(b) {}

  /// Without what a view stretches it over, and behind so many new dimensions.
  Node* of(Node* x, int leading, int rank) const;
  /// As a view into `shape` would read it.
  Node* view(Node* x, const Shape& shape, primitives::IndexMap map) const;
  Node* stretched(Node* x, const Shape& shape) const;
  Node* apply(Prim prim, Nodes operands) const;
  Node* mul(Node* x, Node* y) const { return apply(Prim::Mul, {x, y}); }

  /// The sum of `x`, or of its products with `y` if that is not null, over some axes of `shape`. Those keep
  /// size 1.
  Node* sum(Node* x, Node* y, const Shape& shape, const Axes& axes) const;

  struct Piece {
    Node* start;
    Node* length;
    Node* value;
  };
  /// Pieces that do not overlap, in order along an axis of this size, with zeros between them.
  Node* assemble(const std::vector<Piece>& pieces, int axis, Node* size) const;

  /// Whether two sizes or places are known to be equal. It may add a guard.
  bool are_equal(Node* x, Node* y) const;

  static Shape joint_shape(const Nodes& nodes);
  /// Whether `wide` varies wherever `narrow` does, from dimension `first` on.
  static bool covers(const Shape& wide, const Shape& narrow, int first = 0);

 private:
  Node* folded(Node* x, const Axes& axes) const;
  Node* contracted(Node* x, Node* y, const Axes& axes) const;

  Builder& b_;
};

}  // namespace rushlight::autodiff
