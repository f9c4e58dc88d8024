#pragma once

#include <algorithm>
#include <vector>

#include "lowering/rules/rule.h"

// What reductions and norms share.

namespace rushlight::lowering {

/// Some dimensions of a shape, and the ways to fold them.
class Folding {
 public:
  Folding(const Call& call, Shape shape, std::vector<int> axes)
      : call_(call), b_(call.b), shape_(std::move(shape)), axes_(std::move(axes)) {
    std::ranges::sort(axes_);
    for (int d = 0; d < std::ssize(shape_); ++d) {
      if (!std::ranges::binary_search(axes_, d)) kept_.push_back(d);
    }
  }
  /// Those of `shape` that the parameter `dim` names, or all.
  Folding(const Call& call, const Shape& shape)
      : Folding(call, shape, named_axes(call, static_cast<int>(shape.size()))) {}

  Node* fold(Prim combine, Node* x) const {
    if (combine == Prim::Max || combine == Prim::Min) {
      for (int axis : axes_) call_.tracer.check(b_.lt(b_.integer(0), shape_[axis]), Status::BadSize);
    }
    return b_.reduce(combine, x, axes_);
  }
  /// The largest, with no derivative. That of no elements is -inf.
  Node* peak(Node* x) const { return b_.reduce(Prim::Max, plain_of(x), axes_); }
  Node* sum(Node* x) const { return fold(Prim::Add, x); }
  Node* count(Element element) const {
    Node* count = b_.integer(1);
    for (int axis : axes_) count = b_.mul(count, shape_[axis]);
    return b_.cast(count, element);
  }
  Node* mean(Node* x) const { return b_.div(sum(x), count(x->element)); }
  /// A folded value, stretched back over the whole.
  Node* back(Node* folded) const { return b_.spread(folded, shape_, kept_); }
  /// Less its mean. That is taken of the differences from the first element, so that equal numbers give
  /// zeros, and a large mean costs no digits. Eager gets the same from Welford's method.
  Node* centred(Node* x) const {
    IndexMap to_first = b_.identity_map(x->rank());
    for (int axis : axes_) {
      call_.leave_to_eager_unless(b_.lt(b_.integer(0), shape_[axis]));
      to_first[axis].steps[axis] = b_.integer(0);
    }
    Node* shifted = b_.sub(x, b_.view(plain_of(x), shape_, to_first));
    return b_.sub(shifted, back(mean(shifted)));
  }

  /// Each element's place, counted through all the folded dimensions.
  Node* places() const {
    Node* place = b_.integer(0);
    for (int axis : axes_)
      place = b_.add(b_.mul(place, shape_[axis]), b_.spread(b_.iota(shape_[axis]), shape_, {axis}));
    return place;
  }

  /// The first place that has the extreme value or a NaN.
  Node* place_of(Node* extreme, Node* x) const {
    Node* found = b_.either(b_.eq(x, back(extreme)), b_.ne(x, x));
    return fold(Prim::Min, b_.where(found, places(), b_.integer(INT64_MAX)));
  }

  /// The folded dimensions as one, which comes last.
  Node* as_rows(Node* x) const {
    Shape shape;
    for (int axis : kept_) shape.push_back(shape_[axis]);
    shape.push_back(count(Element::Int64));
    for (int moved = 0; int axis : axes_) x = b_.move_axis(x, axis - moved++, x->rank() - 1);
    return b_.reshape(x, shape);
  }

  Operand result(Node* folded, bool keep_dimensions) const {
    if (!keep_dimensions) return call_.result(folded);
    Shape shape = shape_;
    for (int axis : axes_) shape[axis] = b_.integer(1);
    return call_.result(b_.spread(folded, shape, kept_));
  }

 private:
  static std::vector<int> named_axes(const Call& call, int rank) {
    if (!call.has("dim")) return row_major_order(rank);
    // A tensor with no dimensions answers to one.
    const std::vector<int> axes = call.axes("dim", std::max(rank, 1));
    return axes.empty() || rank == 0 ? row_major_order(rank) : axes;
  }

  const Call& call_;
  Builder& b_;
  Shape shape_;
  std::vector<int> axes_;
  std::vector<int> kept_;
};

inline Node* square(Builder& b, Node* x) { return b.mul(x, x); }

/// Eager takes the slope at zero to be zero.
inline Node* root_of_sum(Builder& b, Node* x) {
  Node* value = b.apply(Prim::Sqrt, {plain_of(x)});
  if (!x->is_tracked()) return value;
  return b.differentiate_as(value, b.apply(Prim::Sqrt, {b.where(b.eq(x, b.like(x, 0)), b.like(x, 1), x)}));
}

}  // namespace rushlight::lowering
