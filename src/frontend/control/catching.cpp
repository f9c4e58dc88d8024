#include "frontend/control/catching.h"

#include <algorithm>
#include <array>
#include <optional>

#include "frontend/control/branches.h"
#include "frontend/control/lifetimes.h"
#include "frontend/control/merge.h"
#include "frontend/control/raising.h"
#include "frontend/state/caught_writes.h"
#include "frontend/state/locations.h"
#include "frontend/state/roots.h"

namespace rushlight::frontend {
namespace {

bool may_raise(const ir::Node& node) {
  if (node.op != ir::Op::Refuse && (node.effects & ir::kRaises) != 0) return true;
  return std::ranges::any_of(node.regions, [&](const ir::Region* region) {
    const bool is_caught = node.op == ir::Op::Try && region == node.regions[0];
    return !is_caught &&
           std::ranges::any_of(region->nodes, [](const ir::Node* inner) { return may_raise(*inner); });
  });
}

/// Makes the exceptions on several edges fit to merge.
void stage_exceptions(Context& cx, Label& handler) {
  for (Edge& edge : handler.edges) {
    if (as<Staged>(edge.value) != nullptr) continue;
    cx.flow.undo(handler.start);
    for (const auto& [cell, value] : edge.writes) cx.flow.write(cell, value);
    ir::Region* region = edge.jump->parent;
    region->nodes.pop_back();
    cx.flow.continue_in(region);
    edge.value = cx.language.stage_exception(cx, edge.value);
    cx.flow.append(edge.jump);
  }
}

/// Encloses what was evaluated since the handler's start in a Try, whose catch jumps to the handler.
void add_catch(Context& cx, Label& handler, uint64_t key, const std::vector<Cell*>& touched) {
  cx.flow.undo(handler.start);
  ir::Node* node = cx.module.arena.make_node(ir::Op::Try);
  node->location = current_location(cx);
  cx.flow.enclose(handler.start, node);
  cx.flow.continue_in(node->regions[1]);
  // Which of its values a cell holds depends on the node that raised.
  for (Cell* cell : touched) {
    if (cell->birth > handler.start.time || cell->role == Cell::Role::Fact || cell->dead) continue;
    if (is_finished_when_unguarded(cx, cell)) {
      cx.flow.write(cell, py::int_(Generator::kFinished));
      continue;
    }
    if (is_unused_when_unguarded(cx, cell)) {
      cx.flow.write(cell, Val());
      continue;
    }
    Pending unknown;
    unknown.cell = cell;
    unknown.handler = key;
    if (as<Pending>(cell->value) == nullptr) cx.flow.write(cell, wrap(std::move(unknown)));
  }
  cx.flow.jump(handler, caught_exception(cx, node));
}

/// Where all that a handler did since `caught` is to pass `exception` on, nothing need be caught at run time.
void drop_idle_catch(Context& cx, const Mark& caught, const Val& exception) {
  const Staged* staged = as<Staged>(exception);
  const std::vector<ir::Node*>& nodes = caught.region->nodes;
  if (staged == nullptr || caught.nodes == 0 || nodes.size() != caught.nodes + 1) return;
  const ir::Node* last = nodes.back();
  const bool passes_on = cx.handler == nullptr
                             ? last->op == ir::Op::Raise && last->inputs[0] == staged->value
                             : !cx.handler->edges.empty() && cx.handler->edges.back().jump == last &&
                                   cx.handler->edges.back().value.is(exception);
  const ir::Node* block = nodes[caught.nodes - 1];
  if (!passes_on || block->op != ir::Op::Block || block->regions[0]->nodes.empty()) return;
  ir::Node* guarded = block->regions[0]->nodes.back();
  // The Try that guards one node has no location.
  if (guarded->op != ir::Op::Try || !guarded->location) return;
  const bool only_edge = staged->value->region == guarded->regions[1];
  guarded->op = ir::Op::Block;
  guarded->regions.pop_back();
  if (!only_edge) return;
  cx.flow.roll_back(caught);
  cx.flow.continue_in(nullptr);
}

}  // namespace

Val catch_exception(Context& cx, const Step& body, bool at_run_time) {
  Label handler = cx.flow.label();
  const uint64_t key = handler_key(cx);
  handler.guards_nodes = at_run_time && is_guarded_handler(cx, key);
  std::vector<Cell*> touched;
  {
    const Scoped scope(cx.handler, &handler);
    const Scoped recording(cx.flow.touched, &touched);
    attempt(body);
  }
  if (cx.flow.touched != nullptr)
    cx.flow.touched->insert(cx.flow.touched->end(), touched.begin(), touched.end());
  const std::vector<ir::Node*>& nodes = handler.start.region->nodes;
  if (at_run_time && std::any_of(nodes.begin() + static_cast<ptrdiff_t>(handler.start.nodes), nodes.end(),
                                 [](const ir::Node* node) { return may_raise(*node); })) {
    add_catch(cx, handler, key, touched);
  }
  if (handler.edges.size() > 1) stage_exceptions(cx, handler);
  cx.lifetimes.caught = handler.start.time;
  return land(cx, handler);
}

void protect(Context& cx, const Step& body, const ExceptionStep& on_exception, const Step& on_end,
             const Step& on_leave) {
  Frame& frame = *cx.frame;
  with_label(cx, [&](Label& after) {
    Label ended = cx.flow.label();
    std::array<Label, 3> ways = {cx.flow.label(), cx.flow.label(), cx.flow.label()};
    auto& [returned, broken, continued] = ways;
    const std::array<Label*, 3> outer = {frame.targets.on_return, frame.targets.on_break,
                                         frame.targets.on_continue};
    const auto finish = [&](const Step& step, Label& onward, const Val& value) {
      attempt([&] {
        const RootScope scope(cx);
        hold(cx, value);
        if (cx.flow.alive() && step) step();
        if (cx.flow.alive()) cx.flow.jump(onward, value);
      });
    };
    const Val exception = catch_exception(cx, [&] {
      const Scoped targets(frame.targets, on_leave ? Targets{&returned, &broken, &continued} : frame.targets);
      body();
      if (cx.flow.alive()) cx.flow.jump(ended);
    });
    const std::optional<Mark> caught = cx.flow.alive() ? std::optional(cx.flow.mark()) : std::nullopt;
    finish(
        [&] {
          const Scoped handling(frame.handling, hold(cx, exception));
          std::vector<uint64_t> handlers = cx.lifetimes.handlers;
          handlers.push_back(cx.lifetimes.caught);
          const Scoped running(cx.lifetimes.handlers, std::move(handlers));
          finalize_garbage(cx);
          on_exception(exception);
        },
        after, {});
    if (caught) drop_idle_catch(cx, *caught, exception);
    for (size_t i = 0; i < ways.size(); ++i) {
      if (!ways[i].edges.empty()) finish(on_leave, *outer[i], land(cx, ways[i]));
    }
    land(cx, ended);
    finish(on_end, after, {});
  });
}

}  // namespace rushlight::frontend
