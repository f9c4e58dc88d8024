#include "schedule/scatter.h"

namespace rushlight::schedule {
namespace {

/// A shorter row goes element by element: a masked store cannot be forwarded to the next turn's load.
constexpr int64_t kShortestVectorRow = 8;

/// Whether the last dimension of the value runs along one of the base, so that its elements never collide.
bool has_distinct_lanes(std::span<Node* const> indices, const Index& index, int lane) {
  int counting = 0;
  for (const Node* operand : indices) {
    if (const std::optional<Polynomial> counted = counting_index(*operand, index)) {
      counting += counted->coefficient(lane) == 1 ? 1 : 0;
    } else if (operand->rank() > 0) {
      const auto ignores = [](const primitives::IndexRow& row) { return row.steps.back()->equals(0); };
      if (operand->prim != Prim::View || !std::ranges::all_of(map_of(*operand), ignores)) return false;
    }
  }
  return counting > 0;
}

}  // namespace

Scatter plan_scatter(Values& values, const Node& scatter) {
  const Node& value = *scatter.operands[1];
  Scatter step{&scatter};
  Dimensions& dimensions = step.loops.dimensions;
  Index index;
  for (Node* size : value.shape) {
    dimensions.push_back(
        {variables::kKept - static_cast<int>(index.size()), size->polynomial, bound_of(size)->hint});
    index.push_back(Polynomial::variable(dimensions.back().variable));
  }
  if (!dimensions.empty() && dimensions.back().hint >= kShortestVectorRow &&
      has_distinct_lanes(std::span(scatter.operands).subspan(2), index, dimensions.back().variable))
    dimensions.back().lanes = values.machine.lanes_for(value.element);
  values.memory.tick();
  values.touch(scatter.prim == Prim::Deposit ? *scatter.operands[0] : scatter);
  for (const Node* operand : std::span(scatter.operands).subspan(1)) values.touch(*operand);
  values.memory.tick();
  return step;
}

Bucket plan_bucket(Values& values, const Node& bucket) {
  Node* count = bound_of(bucket.operands[1]);
  values.memory.tick();
  const int counters = values.memory.add_temporary(Element::Int64, count->polynomial, count->hint);
  values.memory.touch(counters);
  values.touch(bucket);
  for (const Node* operand : bucket.operands) values.touch(*operand);
  values.memory.tick();
  return {&bucket, counters};
}

}  // namespace rushlight::schedule
