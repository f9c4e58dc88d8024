#include "schedule/deposits.h"

#include <span>

namespace rushlight::schedule {
namespace {

using primitives::Prim;

constexpr int64_t kShortestRow = 4;

std::span<Node* const> indices_of(const Node& deposit) { return std::span(deposit.operands).subspan(2); }

Index index_of_value(const Node& deposit) {
  return variable_index(deposit.operands[1]->shape, variables::kKept);
}

}  // namespace

bool goes_by_data(const Node& deposit) {
  return std::ranges::any_of(indices_of(deposit), [&](const Node* index) {
    return index->rank() > 0 && !counting_index(*index, index_of_value(deposit));
  });
}

bool is_done_in_rows(const Node& deposit) {
  if (!goes_by_data(deposit)) return true;
  const primitives::Shape& shape = deposit.operands[1]->shape;
  int last = static_cast<int>(shape.size()) - 1;
  while (last > 0 && shape[last]->equals(1)) --last;
  bool moves = false;
  for (const Node* index : indices_of(deposit)) {
    if (const std::optional<Polynomial> counted = counting_index(*index, index_of_value(deposit))) {
      moves |= counted->coefficient(variables::kKept - last).constant().value_or(0) != 0;
    } else if (index->rank() > 0 && (index->prim != Prim::View || uses_dimension(map_of(*index), last))) {
      return false;
    }
  }
  return moves && bound_of(shape[last])->hint >= kShortestRow;
}

}  // namespace rushlight::schedule
