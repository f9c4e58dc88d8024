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

}  // namespace rushlight::schedule
