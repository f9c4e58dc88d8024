#include "autodiff/rows.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;
using primitives::IndexRow;

int followed_by(const std::optional<IndexRow>& row) {
  return row && row->offset->equals(0) ? sole_dimension(*row) : -1;
}

int row_that_follows(const IndexMap& map, int k) {
  const auto row = std::ranges::find(map, k, followed_by);
  return k >= 0 && row != map.end() ? static_cast<int>(row - map.begin()) : -1;
}

int axis_in_reshape(Builder& b, const Node& node, int axis) {
  const Shape& from = node.operands[0]->shape;
  Node* before = b.product({from.begin(), from.begin() + axis});
  for (int d = 0; d < node.rank(); ++d) {
    if (!is_one(node.shape[d]) && b.product({node.shape.begin(), node.shape.begin() + d}) == before) return d;
  }
  return -1;
}

int candidate_after(Builder& b, const Node& node, size_t i, int axis) {
  if (is_pointwise(node.prim)) return axis;
  if (is_procedure(node.prim)) return axis < node.rank() - own_rank(node.prim) ? axis : -1;
  switch (node.prim) {
    case Prim::Track:
      return axis;
    case Prim::View:
      return followed_by(map_of(node)[axis]);
    case Prim::Reshape:
      return axis_in_reshape(b, node, axis);
    case Prim::Gather:
      return followed_by(counting_row(b, node.operands[1 + axis]));
    case Prim::Concat:
      return axis != node.as<payload::Concat>().axis ? axis : -1;
    case Prim::Update:
      return i == 0 ? axis : row_that_follows(map_of(node), axis);
    case Prim::Scatter:
      for (int d = 0; i == 1 && d < node.rank(); ++d) {
        if (followed_by(counting_row(b, node.operands[2 + d])) == axis) return d;
      }
      return i == 0 ? axis : -1;
    case Prim::Reduce:
    case Prim::Scan: {
      const Axes& axes = node.as<payload::Fold>().axes;
      if (std::ranges::binary_search(axes, axis)) return -1;
      return node.prim == Prim::Scan
                 ? axis
                 : axis - static_cast<int>(std::ranges::lower_bound(axes, axis) - axes.begin());
    }
    case Prim::Contract: {
      const auto& maps = node.as<payload::Contraction>().maps;
      return row_that_follows(maps[2], followed_by(maps[i][axis]));
    }
    case Prim::Inverse:
    case Prim::LogDeterminant:
      return axis < node.operands[0]->rank() - 2 ? axis : -1;
    default:
      return -1;
  }
}

}  // namespace

int axis_after(Builder& b, const Node& node, size_t i, int axis) {
  const int after = candidate_after(b, node, i, axis);
  return after >= 0 && Slim(b).are_equal(node.shape[after], node.operands[i]->shape[axis]) ? after : -1;
}

}  // namespace rushlight::autodiff
