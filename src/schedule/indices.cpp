#include "schedule/indices.h"

namespace rushlight::schedule {

using primitives::Prim;

std::optional<Polynomial> counting_index(const Node& node, const Index& index) {
  if (node.prim == Prim::Iota) return index[0];
  if (node.prim == Prim::View && node.operands[0]->prim == Prim::Iota)
    return map_index(map_of(node), index_for(node, index))[0];
  return std::nullopt;
}

Index index_for(const Node& operand, const Index& index) { return operand.rank() == 0 ? Index{} : index; }

Index map_index(const primitives::IndexMap& map, const Index& index) {
  Index mapped;
  for (const primitives::IndexRow& row : map) {
    Polynomial& sum = mapped.emplace_back(row.offset->polynomial);
    for (size_t k = 0; k < index.size(); ++k) sum = sum + row.steps[k]->polynomial * index[k];
  }
  return mapped;
}

Polynomial row_major_offset(const primitives::Shape& shape, const Index& index) {
  Polynomial offset;
  for (size_t d = 0; d < index.size(); ++d) offset = offset * shape[d]->polynomial + index[d];
  return offset;
}

bool is_row_major(const primitives::Shape& shape, const primitives::Nodes& strides) {
  primitives::Polynomial expected = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (!shape[d]->equals(1) && strides[d]->polynomial != expected) return false;
    expected = expected * shape[d]->polynomial;
  }
  return true;
}

Index variable_index(const primitives::Shape& shape, int first) {
  Index index;
  for (const Node* size : shape) {
    index.push_back(size->equals(1) ? 0 : Polynomial::variable(first));
    --first;
  }
  return index;
}

std::optional<Index> merged_index(const primitives::Shape& from, const primitives::Shape& to,
                                  const Index& index) {
  Index merged(to.size());
  size_t next = from.size();
  for (size_t d = to.size(); d-- > 0;) {
    for (Polynomial covered = 1; covered != to[d]->polynomial; covered = covered * from[next]->polynomial) {
      if (next-- == 0) return std::nullopt;
      merged[d] = merged[d] + covered * index[next];
    }
  }
  const bool is_whole =
      std::ranges::all_of(std::span(from).first(next), [](Node* size) { return size->equals(1); });
  return is_whole ? std::optional(merged) : std::nullopt;
}

std::optional<Index> permuted_index(const Node& view, const Index& index) {
  if (view.prim != Prim::View) return std::nullopt;
  const primitives::Shape& source = view.operands[0]->shape;
  const auto is_long = [](const Node* size) { return !size->equals(1); };
  if (std::ranges::count_if(source, is_long) != std::ranges::count_if(view.shape, is_long))
    return std::nullopt;
  Index permuted(view.rank());
  std::vector<bool> is_taken(view.rank());
  for (size_t d = 0; d < source.size(); ++d) {
    if (!is_long(source[d])) continue;
    const auto& [offset, steps] = map_of(view)[d];
    const auto moves = [](const Node* step) { return !step->equals(0); };
    const size_t k = std::ranges::find_if(steps, moves) - steps.begin();
    if (!offset->equals(0) || std::ranges::count_if(steps, moves) != 1 || !steps[k]->equals(1) ||
        view.shape[k] != source[d] || is_taken[k])
      return std::nullopt;
    is_taken[k] = true;
    permuted[k] = index[d];
  }
  return permuted;
}

Index with(Index index, int variable, const Polynomial& value) {
  for (Polynomial& place : index) place = place.with(variable, value);
  return index;
}

}  // namespace rushlight::schedule
