#include "frontend/control.h"

#include <algorithm>

#include "frontend/caught_writes.h"
#include "frontend/choices.h"
#include "frontend/facts.h"
#include "frontend/forms.h"
#include "frontend/handover.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"
#include "frontend/merge.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

Val staged_branch(Context& cx, const Val& condition, const Computation& if_true,
                  const Computation& if_false) {
  const Staged& test = *as<Staged>(condition);
  Label after = cx.flow.label();
  ir::Node* node = emit_node(cx, ir::Op::If, {test.value}, ir::kPure);
  ++cx.branches;
  for (const bool truth : {true, false}) {
    cx.flow.undo(after.start);
    cx.flow.continue_in(node->regions[truth ? 0 : 1]);
    assume(cx, test.value, py::bool_(truth));
    for (const Staged::Fact& fact : test.implies[truth ? 1 : 0]) assume(cx, fact.value, fact.replacement);
    attempt([&] {
      const Val value = truth ? if_true() : if_false();
      if (cx.flow.alive()) cx.flow.jump(after, value);
    });
  }
  return land(cx, after, node);
}

/// The sites of a type that share one behaviour, the most derived class first.
std::vector<std::vector<Site*>> custom_groups(const Abstract& type) {
  std::vector<std::vector<Site*>> groups;
  for (Site* site : type.sites) {
    const bool closure = site->type && as_type(site->type) == &PyFunction_Type;
    if (!is_custom(site->type)) continue;
    const auto group = std::ranges::find_if(
        groups, [&](const auto& other) { return !closure && other[0]->type.is(site->type); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(site);
  }
  std::ranges::sort(groups, std::greater(), [&](const auto& group) {
    const auto place = std::ranges::find(type.sites, group[0]) - type.sites.begin();
    return std::pair(PyTuple_GET_SIZE(as_type(group[0]->type)->tp_mro), -place);
  });
  return groups;
}

/// All that `dispatch` does not give a branch of its own.
Abstract plain_part(const Abstract& type) {
  Abstract rest{type.kinds.without(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Object)};
  for (Site* site : type.sites) {
    if (!is_custom(site->type)) rest.include({site->kinds & type.kinds, {site}});
  }
  return rest;
}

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
    edge.value = stage(cx, edge.value, Lowering::Copy);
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

}  // namespace

void attempt(const Step& step) {
  try {
    step();
  } catch (const PathEnded&) {  // NOLINT(bugprone-empty-catch): the flow shows that the path has ended.
  }
}

Val if_alive(Context& cx, const Val& value) {
  if (!cx.flow.alive()) throw PathEnded();
  return value ? settle(cx, value) : value;
}

Val with_label(Context& cx, const std::function<void(Label&)>& body) {
  Label label = cx.flow.label();
  attempt([&] { body(label); });
  return land(cx, label);
}

void branch(Context& cx, const Val& condition, const Step& if_true, const Step& if_false) {
  const Val test = settle(cx, condition);
  const auto run = [](const Step& step) {
    if (step) step();
    return Val();
  };
  if (as<Staged>(test) == nullptr) {
    run(test.ptr() == Py_True ? if_true : if_false);
  } else {
    staged_branch(cx, test, [&] { return run(if_true); }, [&] { return run(if_false); });
  }
}

Val choose(Context& cx, const Val& condition, const Computation& if_true, const Computation& if_false) {
  const Val test = settle(cx, condition);
  if (as<Staged>(test) != nullptr) return if_alive(cx, staged_branch(cx, test, if_true, if_false));
  return if_alive(cx, test.ptr() == Py_True ? if_true() : if_false());
}

Val has_kind(Context& cx, const Val& value, ir::Type mask) {
  const ir::Type kinds = kinds_of(value);
  if (kinds.within(mask) || !kinds.may_be(mask)) return py::bool_(kinds.may_be(mask));
  if (as_choice(value) != nullptr) {
    return dispatch_choice(cx, value, [&](const Val& one) { return has_kind(cx, one, mask); });
  }
  const Staged& staged = *as<Staged>(value);
  Val result =
      emit(cx, ir::Op::IsKind, {staged.value}, {Kind::Bool}, ir::kPure, named("type", (mask & kinds).str()));
  as<Staged>(result)->implies = {{{{staged.value, make_staged(staged.value, staged.type.without(mask))}},
                                  {{staged.value, make_staged(staged.value, staged.type.only(mask))}}}};
  return result;
}

Val negate(Context& cx, const Val& condition) {
  const Staged* staged = as<Staged>(condition);
  if (staged == nullptr) return py::bool_(condition.ptr() != Py_True);
  Val result = emit(cx, ir::Op::Not, {staged->value}, {Kind::Bool}, ir::kPure);
  for (const bool truth : {false, true}) {
    std::vector<Staged::Fact>& facts = as<Staged>(result)->implies[truth ? 1 : 0];
    facts = staged->implies[truth ? 0 : 1];
    facts.push_back({staged->value, py::bool_(!truth)});
  }
  return result;
}

bool needs_dispatch(const Val& value) {
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr) return false;
  if (!staged->type.handles.empty() || !staged->options.empty()) return true;
  const size_t groups = custom_groups(staged->type).size();
  return groups > 1 || (groups == 1 && !plain_part(staged->type).kinds.never());
}

Val dispatch(Context& cx, const Val& value, const Consumer& consume) {
  if (!needs_dispatch(value)) return consume(value);
  if (as_choice(value) != nullptr) return dispatch_choice(cx, value, consume);
  ++cx.dispatches;
  const Staged& staged = *as<Staged>(value);
  const Vals& handles = staged.type.handles;
  const std::vector<std::vector<Site*>> groups = custom_groups(staged.type);
  const Abstract rest = plain_part(staged.type);
  const size_t count = handles.size() + groups.size();

  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == count) return consume(settle(cx, make_staged(staged.value, rest)));
    const std::vector<Site*>* group = i < handles.size() ? nullptr : &groups[i - handles.size()];
    const Computation take = [&] {
      return consume(group == nullptr ? handles[i]
                                      : make_staged(staged.value, {group->front()->kinds, *group}));
    };
    // The caller may pass any object, so its class is tested even when there is no other to be.
    const bool trusted = group == nullptr || !group->front()->from_outside;
    if (i + 1 == count && rest.kinds.never() && trusted) return take();
    Val test;
    if (group == nullptr) {
      test = emit(cx, ir::Op::Is, {staged.value, lower_simple(cx, handles[i])}, {Kind::Bool}, ir::kPure);
    } else {
      const Site* site = group->front();
      const std::string name = as_type(site->type) == &PyFunction_Type
                                   ? internal_class_name(cx, site, "<function>")
                                   : class_name(cx, site->type);
      test = emit(cx, ir::Op::IsClass, {staged.value}, {Kind::Bool}, ir::kPure,
                  {{"classes", ir::Literal::of_tuple({ir::Literal::of_str(name)})}});
    }
    return choose(cx, test, take, [&] {
      if (i + 1 == count && rest.kinds.never()) {
        assume_unreached(cx, "an object is of a class that this code was not compiled for",
                         "Pass an object of the example's class");
      }
      return from(i + 1);
    });
  };
  return from(0);
}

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
    ir::Node* loop = emit_node(cx, ir::Op::Loop, {}, ir::kPure);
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

}  // namespace rushlight::frontend
