#pragma once

#include <optional>

#include "autodiff/slim.h"

// Sparse Jacobians.
//
// The input's coordinates fall into *groups* of one width, such as the three of each electron. A value's
// Jacobian is a sum of *parts*. Each is a slim tensor with two *slot* dimensions before those of the value: a
// run of groups, and the coordinates in a group.
//
// - A *dense* part has the same run of groups for all elements.
// - A *sparse* part has one group for each element, its *owner*. Work on one electron has one such part, and
//   work on a pair has two. Where those differ only in sign, as for any function of x[i] - x[j], they are the
//   same nodes.
//
// A sum along the dimension that the owner follows costs nothing: that dimension becomes the run of groups.
// Parts are added up only where one is as large as the sum would be. So a mean over the electrons stays one
// row, through a broadcast, a concatenation and the product after those.

namespace rushlight::autodiff {

/// The dimensions of a part before those of its value.
inline constexpr int kSlots = 2;

/// The group that each element of a part belongs to.
struct Owner {
  /// Of the part's index.
  primitives::IndexRow row;
  /// The row gives a coordinate, which is still to be divided by the width.
  bool counts_coordinates = false;
  /// Slim. Unless it is null, it takes the row's place.
  Node* table = nullptr;

  bool follows(int axis) const {
    return table != nullptr ? !is_one(table->shape[axis]) : !row.steps[axis]->equals(0);
  }
  bool operator==(const Owner&) const = default;
};

struct Part {
  /// A piece of a concatenation covers only so much of an axis, and is zero elsewhere.
  struct Window {
    int axis;
    Node* start;
    Node* length;
  };

  Owner owner;
  Node* slopes = nullptr;
  /// What the slopes are still to be multiplied by, or null. It is the same for all slots, so a chain of
  /// pointwise work changes only this.
  Node* factor = nullptr;
  bool is_negated = false;
  /// The slopes are those of the input by itself.
  bool is_unit = false;
  std::optional<Window> window;
};

struct Jacobian {
  /// Of the value.
  Shape shape;
  std::vector<Part> parts;
};

/// The operations on Jacobians by one input.
class Sparse {
 public:
  Sparse(Builder& b, Node* groups, Node* width) : b_(b), slim_(b), groups_(groups), width_(width) {}

  /// Of the input by itself. Its first `rows` dimensions are a batch, and have no coordinates of their own.
  Jacobian unit(const Node* input, int rows) const;
  /// For one group of one coordinate.
  Jacobian along(Node* direction) const;
  /// To and from slopes of the shape [groups, width, value...].
  Node* to_dense(const Jacobian& x) const;
  Jacobian from_dense(Node* slopes) const;

  // Pointwise. A factor or a condition is like an operand.
  Jacobian add(Jacobian x, const Jacobian& y) const;
  Jacobian negate(Jacobian x) const;
  Jacobian scale(Jacobian x, Node* factor) const;
  Jacobian mask(Jacobian x, Node* condition, bool keeps_where_true) const;
  Jacobian cast(Jacobian x, primitives::Element element) const;

  // As the primitives of these names.
  Jacobian view(Jacobian x, const Shape& shape, const primitives::IndexMap& map) const;
  Jacobian reshape(Jacobian x, const Shape& shape) const;
  Jacobian gather(Jacobian x, const Shape& shape, const Nodes& indices) const;
  /// A piece with no parts does not vary.
  Jacobian concat(const std::vector<Jacobian>& pieces, const Shape& shape, int axis) const;

  /// The sum over some axes of `x`, or of its products with `other` if that is not null.
  Jacobian sum(Jacobian x, const Axes& axes, Node* other = nullptr, bool other_is_left = false) const;
  /// The sum of the products of two Jacobians, over all coordinates and these axes. It has the other axes.
  Node* dot(const Jacobian& x, const Jacobian& y, const Axes& axes = {}) const;

 private:
  // Owners and the forms of parts: sparse_parts.cpp.
  Shape with_slots(const Shape& shape) const;
  Node* lift(Node* value, const Shape& shape) const;
  Owner run_from(Node* first, Node* count, int rank) const;
  Node* table_of(const Owner& owner, const Shape& shape) const;
  Node* index_of(const primitives::IndexRow& row, const Shape& shape) const;
  void settle_owner(Part& part, const Shape& shape) const;
  bool is_dense(const Part& part) const;
  bool is_whole(const Part& part) const;
  Part multiplied(Part part) const;
  Part widened(Part part, const Shape& shape) const;
  Part joined(const Part& first, const Part& second, const Shape& shape) const;
  Part filled(const std::vector<Part>& pieces, const Shape& shape) const;
  Jacobian without_windows(Jacobian x) const;
  void join_runs(std::vector<Part>& parts) const;
  Jacobian merged(Jacobian x) const;

  Part view_part(Part part, const Shape& shape, const primitives::IndexMap& map) const;
  Node* gather_slim(Node* x, const Nodes& indices) const;
  Part sum_part(Part part, Shape shape, Axes axes, Node* other, bool other_is_left) const;
  Node* slopes_at(const Part& dense, const Owner& owner, const Shape& shape) const;
  Node* dot_parts(Part x, Part y, const Shape& shape, const Axes& axes) const;

  Builder& b_;
  Slim slim_;
  Node* groups_;
  Node* width_;
};

}  // namespace rushlight::autodiff
