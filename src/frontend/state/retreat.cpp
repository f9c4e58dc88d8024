#include "frontend/state/retreat.h"

#include <algorithm>
#include <utility>

#include "frontend/state/budget.h"
#include "frontend/state/fresh.h"
#include "frontend/values/choices.h"
#include "frontend/values/parts.h"

namespace rushlight::frontend {
namespace {

/// Follows `promote`. What was there before the call can become state at any point.
uint64_t earliest_birth(Context& cx, const Val& value) {
  const Pending* pending = as<Pending>(value);
  if (pending != nullptr && (pending->carried != nullptr || pending->cell != nullptr))
    return (pending->carried != nullptr ? pending->carried : pending->cell)->birth;
  uint64_t birth = birth_of(cx, value).value_or(UINT64_MAX);
  if (const Closure* closure = as<Closure>(value)) {
    for (const auto& [name, variable] : closure->free) birth = std::min(birth, variable->birth);
  }
  const Val components = components_of(value);
  for (const Val& part : pending != nullptr            ? pending->culprits
                         : as_choice(value) != nullptr ? options_of(value)
                         : components                  ? items_of_tuple(components)
                                                       : Vals())
    birth = std::min(birth, earliest_birth(cx, part));
  return birth;
}

}  // namespace

void retreat_for(Context& cx, const Val& value) {
  if (cx.knowledge.is_state(value)) throw Restart{.can_wait = true};
  const uint64_t birth = earliest_birth(cx, value);
  if (birth == UINT64_MAX) throw Restart();
  throw Retreat{{}, birth};
}

Checkpoint make_checkpoint(Context& cx) { return {cx.flow.mark(), cx.budget.steps, cx.budget.nodes}; }

void go_back(Context& cx, const Checkpoint& checkpoint) {
  Budget& budget = cx.budget;
  budget.earlier_steps += std::exchange(budget.steps, checkpoint.steps) - checkpoint.steps;
  budget.earlier_nodes += std::exchange(budget.nodes, checkpoint.nodes) - checkpoint.nodes;
  cx.knowledge.make_stale();
  cx.flow.roll_back(checkpoint.mark);
}

}  // namespace rushlight::frontend
