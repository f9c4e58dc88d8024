#include "frontend/control/loops.h"

#include <algorithm>

#include "frontend/control/branches.h"
#include "frontend/control/forms.h"
#include "frontend/control/handover.h"
#include "frontend/control/lifetimes.h"
#include "frontend/state/plain_nodes.h"

namespace rushlight::frontend {

void staged_loop(Context& cx, const std::function<void(Label&)>& turn) {
  Flow& flow = cx.flow;
  const Scoped repeating(cx.repeating, cx.repeating + 1);
  ++cx.branches;
  const Mark before = flow.mark();
  // The cells that a turn changes, each with the form that covers it at the start of every turn.
  std::vector<std::pair<Cell*, Val>> carried;
  Handover handover(cx, before.time);
  const auto at_start = [&](const Cell* cell) {
    return cell->value || handover.owns(cell) ? cell->value : unbound();
  };
  for (;;) {
    ir::Node* loop = append_node(cx, ir::Op::Loop, {}, ir::kPure);
    flow.continue_in(loop->regions[0]);
    for (const auto& [cell, form] : carried) {
      extract(cx, cell, form, at_start(cell), loop->inputs);
      flow.write(cell, fill(cx, form, [&, name = cell->name](ir::Type type) {
                   ir::Value* parameter = cx.module.arena.add_parameter(loop->regions[0], type);
                   if (name) parameter->name = text_of(name);
                   return parameter;
                 }));
    }
    Label next = flow.label();
    attempt([&] {
      turn(next);
      require_finalized(cx, before);
      handover.run(before);
    });
    if (flow.alive()) flow.jump(next);
    flow.undo(next.start);

    bool widened = false;
    for (const Edge& edge : next.edges) {
      for (const auto& [cell, value] : edge.writes) {
        if (cell->birth > before.time || cell->role == Cell::Role::Fact || !value) continue;
        const auto entry = std::ranges::find(carried, cell, &std::pair<Cell*, Val>::first);
        const Val form = entry != carried.end() ? entry->second : at_start(cell);
        const Val wider =
            form ? widen(cx, cell, form, value, before.time) : first_form(cx, cell, value, before.time);
        if (wider.is(form)) continue;
        widened = true;
        (entry != carried.end() ? *entry : carried.emplace_back(cell, form)).second =
            handover.offer(cell, wider, value);
      }
    }
    if (widened) {
      flow.roll_back(before);
      continue;
    }
    for (const Edge& edge : next.edges) {
      edge.jump->op = ir::Op::Repeat;
      edge.jump->target = loop;
      for (const auto& [cell, form] : carried) {
        const auto written = std::ranges::find(edge.writes, cell, &std::pair<Cell*, Val>::first);
        extract(cx, cell, form, written != edge.writes.end() ? written->second : cell->value,
                edge.jump->inputs);
      }
    }
    return;
  }
}

}  // namespace rushlight::frontend
