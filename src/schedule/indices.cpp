#include "schedule/indices.h"

namespace rushlight::schedule {

using primitives::Prim;

std::optional<Polynomial> counting_index(const Node& node, const Index& index) {
  if (node.prim == Prim::Iota) return index[0];
  if (node.prim == Prim::View && node.operands[0]->prim == Prim::Iota)
    return map_index(map_of(node), index)[0];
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

Index matrix_index(Index batch, const Polynomial& row, const Polynomial& column) {
  batch.push_back(row);
  batch.push_back(column);
  return batch;
}

}  // namespace rushlight::schedule
