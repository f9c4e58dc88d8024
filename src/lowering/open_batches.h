#pragma once

#include "autodiff/batching.h"
#include "lowering/tracing/tracer.h"

namespace rushlight::lowering {

/// Control carries no row of a batch. It carries the rows of all the batches that are open, stacked.
class OpenBatches {
 public:
  explicit OpenBatches(Tracer& tracer);

  bool empty() const { return batches_.empty(); }
  /// False for a row of a batch that has been left.
  bool holds(const Node* value) const { return (value->batches & ~numbers_) == 0; }
  Shape stacked_shape(Shape shape) const;
  Node* stack(Node* row);
  Node* row_of(Node* stacked);

 private:
  /// Outermost first.
  std::vector<autodiff::Batch> batches_;
  Shape sizes_;
  uint64_t numbers_ = 0;
};

}  // namespace rushlight::lowering
