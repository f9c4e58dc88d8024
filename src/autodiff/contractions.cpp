// The derivative of a contraction is one over the same space, in which an operand and the result have changed
// places. Where the operand was read in windows, those are then added up.

#include "autodiff/contractions.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;
using primitives::IndexRow;

/// The dimensions that a row takes: at most a window, and then a place in it.
std::vector<int> dimensions_in(const IndexRow& row, const Shape& space) {
  std::vector<int> dimensions;
  for (int k = 0; k < std::ssize(space); ++k) {
    if (!row.steps[k]->equals(0)) dimensions.push_back(k);
  }
  if (dimensions.size() < 2) return dimensions;
  // Windows that lie end to end only split a dimension. Of others, short ones are less work to add up.
  const auto is_window = [&](int k, int place) {
    return row.steps[k] == space[place] && row.steps[place]->equals(1);
  };
  const int first = dimensions[0];
  const int second = dimensions[1];
  if (!is_window(first, second) &&
      (is_window(second, first) || bound_of(space[first])->hint < bound_of(space[second])->hint))
    return {second, first};
  return dimensions;
}

IndexMap reordered(IndexMap map, const std::vector<int>& order) {
  for (IndexRow& row : map) {
    const Nodes steps = std::exchange(row.steps, {});
    for (int k : order) row.steps.push_back(steps[k]);
  }
  return map;
}

}  // namespace

Node* pull_contraction(Builder& b, const Node& node, size_t i, Node* cotangent, Node* other) {
  const auto& [space, free, maps] = node.as<payload::Contraction>();
  const int rank = static_cast<int>(space.size());
  std::vector<int> order;
  for (const IndexRow& row : maps[i]) std::ranges::copy(dimensions_in(row, space), std::back_inserter(order));
  payload::Contraction back{.free = static_cast<int>(order.size())};
  for (int k = 0; k < rank; ++k) {
    if (!uses_dimension(maps[i], k)) order.push_back(k);
  }
  for (int k : order) back.space.push_back(space[k]);

  // With its dimensions apart, the cotangent's map has the form that an operand's must.
  std::vector<int> kept(free);
  for (int k = 0; k < free; ++k) kept[k] = k;
  std::array<Node*, 2> operands;
  operands[i] = b.reshape(cotangent, {space.begin(), space.begin() + free});
  operands[1 - i] = other;
  back.maps[i] = reordered(b.picking_map(kept, rank), order);
  back.maps[1 - i] = reordered(maps[1 - i], order);
  Node* result =
      b.contract(operands[0], operands[1], {back.space.begin(), back.space.begin() + back.free}, back);

  const Shape& shape = node.operands[i]->shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const IndexRow& row = maps[i][axis];
    if (const std::vector<int> pair = dimensions_in(row, space); pair.size() == 2)
      result = b.overlap_add(result, axis, row.steps[pair[0]], row.steps[pair[1]], shape[axis]);
  }
  return result;
}

}  // namespace rushlight::autodiff
