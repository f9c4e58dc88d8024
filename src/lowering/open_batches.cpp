#include "lowering/open_batches.h"

#include <ranges>

namespace rushlight::lowering {

OpenBatches::OpenBatches(Tracer& tracer) {
  for (int number = 0; const Level& level : tracer.state.levels) {
    if (level.size != nullptr) {
      batches_.emplace_back(tracer.builder, number, sizes_.emplace_back(level.size));
      numbers_ |= uint64_t{1} << number;
    }
    ++number;
  }
}

Shape OpenBatches::stacked_shape(Shape shape) const {
  shape.insert(shape.begin(), sizes_.begin(), sizes_.end());
  return shape;
}

Node* OpenBatches::stack(Node* row) {
  for (autodiff::Batch& batch : std::views::reverse(batches_)) row = batch.stack(row);
  return row;
}

Node* OpenBatches::row_of(Node* stacked) {
  for (autodiff::Batch& batch : batches_) stacked = batch.row(stacked);
  return stacked;
}

}  // namespace rushlight::lowering
