#include "schedule/scatter.h"

#include <utility>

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

/// The dimension of the base that this one of the value runs along, if any.
std::optional<size_t> axis_along(const Node& scatter, const Index& index, const Dimension& dimension) {
  for (size_t axis = 0; axis + 2 < scatter.operands.size(); ++axis) {
    const std::optional<Polynomial> counted = counting_index(*scatter.operands[axis + 2], index);
    if (counted && (*counted - Polynomial::variable(dimension.variable)).constant()) return axis;
  }
  return std::nullopt;
}

void plan_claims(Values& values, Scatter& step, const Index& index) {
  const Node& node = *step.node;
  std::vector<bool> is_along_rows(node.rank());
  bool may_collide = false;
  for (int d = 0; const Dimension& dimension : step.loops.dimensions) {
    const auto varies = [&](const Node* operand) {
      return operand->rank() > 0 && (operand->prim != Prim::View || uses_dimension(map_of(*operand), d));
    };
    const std::optional<size_t> axis = axis_along(node, index, dimension);
    may_collide |= !axis && dimension.extent != 1;
    if (axis && std::ranges::count_if(std::span(node.operands).subspan(2), varies) == 1) {
      is_along_rows[*axis] = true;
      step.claimants.merged.push_back(dimension.variable);
    } else {
      step.claimants.dimensions.push_back(dimension);
    }
    ++d;
  }
  if (!may_collide) return;
  Layout& claims = step.claims.emplace(Layout{.strides = Index(node.rank())});
  Polynomial count = 1;
  for (int axis = node.rank(); axis-- > 0;) {
    if (!is_along_rows[axis])
      claims.strides[axis] = std::exchange(count, count * bound_of(node.shape[axis])->polynomial);
  }
  claims.buffer = values.memory.add_temporary(Element::Int64, count, values.hint(count));
  values.memory.touch(claims.buffer);
}

void plan_for_gpu(Values& values, Scatter& step, const Index& index) {
  const Node& node = *step.node;
  int64_t cost = 0;
  for (const Node* operand : std::span(node.operands).subspan(1))
    cost += values.survey(*operand, index_for(*operand, index), false).cost;
  step.reach = reach_for(count_of(step.loops.dimensions).hint * cost, values.stages.loop_depth(node) > 0);
  if (node.as<primitives::payload::Scatter>().combine == Prim::Update) plan_claims(values, step, index);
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
