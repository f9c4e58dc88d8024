#include "schedule/scatter.h"

#include "schedule/teams.h"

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

/// Whether each dimension of the value runs along one of the base.
bool never_collides(const Scatter& step, const Index& index) {
  return std::ranges::all_of(step.loops.dimensions, [&](const Dimension& dimension) {
    const auto follows = [&](const Node* operand) {
      const std::optional<Polynomial> counted = counting_index(*operand, index);
      return counted && (*counted - Polynomial::variable(dimension.variable)).constant();
    };
    return dimension.extent == 1 || std::ranges::any_of(std::span(step.node->operands).subspan(2), follows);
  });
}

void plan_for_gpu(Values& values, Scatter& step, const Index& index) {
  const Node& node = *step.node;
  int64_t cost = 0;
  for (const Node* operand : std::span(node.operands).subspan(1))
    cost += values.survey(*operand, index_for(*operand, index), false).cost;
  step.reach = reach_for(count_of(step.loops.dimensions).hint * cost, values.stages.loop_depth(node) > 0);
  if (node.as<primitives::payload::Scatter>().combine != Prim::Update || never_collides(step, index)) return;
  Node claims = node;
  claims.element = Element::Int64;
  step.claims = values.new_layout(claims);
  values.memory.touch(step.claims->buffer);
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
  values.memory.tick();
  if (values.machine.is_gpu()) {
    plan_for_gpu(values, step, index);
  } else if (!dimensions.empty() && dimensions.back().hint >= kShortestVectorRow &&
             has_distinct_lanes(std::span(scatter.operands).subspan(2), index, dimensions.back().variable)) {
    dimensions.back().lanes = values.machine.lanes_for(value.element);
  }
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
