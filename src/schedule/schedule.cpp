#include "schedule/schedule.h"

namespace rushlight::schedule {

Polynomial Layout::offset_of(const Index& index) const {
  Polynomial offset;
  for (size_t d = 0; d < index.size(); ++d) offset = offset + index[d] * strides[d];
  return offset;
}

Element running_type(const Fold& fold, const Node& reduction) {
  const bool widens = fold.stretch > 0 && reduction.element == Element::Float32 &&
                      reduction.as<primitives::payload::Fold>().combine == Prim::Add;
  return widens ? Element::Float64 : reduction.element;
}

Polynomial cost_of_task(const Product& product, const Polynomial& rows) {
  // With few rows, the time goes in reading the right operand.
  constexpr int64_t kRowsForReading = 3;
  return (rows + kRowsForReading) * columns_of(*product.node->operands[0])->polynomial * product.tile_columns;
}

}  // namespace rushlight::schedule
