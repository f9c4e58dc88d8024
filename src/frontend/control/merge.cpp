#include "frontend/control/merge.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontend/control/forms.h"
#include "frontend/state/facts.h"
#include "frontend/state/locations.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/records.h"
#include "frontend/state/roots.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// Merging this many values takes as long as a node.
constexpr int64_t kMergesInNode = 256;

/// What each cell held at the end of one edge.
class EdgeState {
 public:
  explicit EdgeState(const Edge& edge) : writes_(edge.writes.begin(), edge.writes.end()) {}

  /// The journal has been undone, so a cell that the edge did not write holds what it held then.
  Val value_of(Cell* cell) const {
    const auto written = writes_.find(cell);
    return written == writes_.end() ? cell->value : written->second;
  }

  /// `value`, with what this edge's branches have shown about its kind.
  Val narrowed(Context& cx, const Val& value) const {
    const Staged* staged = as<Staged>(value);
    const auto fact = staged != nullptr ? cx.facts.find(staged->value) : cx.facts.end();
    Val known = fact != cx.facts.end() ? value_of(fact->second) : Val();
    if (known && as_choice(value) != nullptr) return known;
    const Staged* known_as = as<Staged>(known);
    return known_as != nullptr ? make_staged(staged->value, staged->type.only(known_as->type.kinds)) : value;
  }

  /// The same for the content of a record, which loses the entries that are known to be absent.
  Val narrowed_entries(Context& cx, const Val& content) const {
    const Vals entries = items_of_tuple(content);
    Vals kept;
    for (size_t i = 0; i < entries.size(); i += 2) {
      const Val value = as_choice(entries[i + 1]) != nullptr ? narrowed(cx, entries[i + 1]) : entries[i + 1];
      if (!value.is(unbound()) || is_mark(entries[i])) kept.insert(kept.end(), {entries[i], value});
    }
    return tuple_from(kept);
  }

 private:
  std::unordered_map<Cell*, Val> writes_;
};

void link_new_choices(Context& cx, const Label& label, const ir::Node& target, size_t first_output) {
  for (size_t i = first_output; i < target.outputs.size(); ++i) {
    const auto choice = cx.choices.find(target.outputs[i]);
    if (choice == cx.choices.end()) continue;
    std::vector<int64_t> tags;
    for (const Edge& edge : label.edges) {
      const ir::Node* given = edge.jump->inputs[i]->node;
      tags.push_back(given != nullptr && given->op == ir::Op::Constant ? given->get("value").integer
                                                                       : Link::kAnyTag);
    }
    link_to_facts(cx, choice->second, label.edges, tags);
  }
}

/// Merges one cell, or with no cell the edges' own values.
Val merge(Context& cx, Label& label, ir::Node* target, const std::vector<EdgeState>& states, Cell* cell) {
  Vals values;
  for (size_t i = 0; i < states.size(); ++i)
    values.push_back(cell != nullptr ? states[i].value_of(cell) : label.edges[i].value);
  if (std::ranges::all_of(values, [&](const Val& value) { return value.is(values[0]); })) return values[0];
  if (cell != nullptr && cell->role == Cell::Role::Fact) return cell->value;

  Val form;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) continue;
    const bool record = cell != nullptr && cell->may_lack_keys && PyTuple_Check(values[i].ptr());
    values[i] = record ? states[i].narrowed_entries(cx, values[i]) : states[i].narrowed(cx, values[i]);
    form = form ? widen(cx, cell, form, values[i]) : values[i];
  }
  for (size_t i = 0; i < values.size(); ++i) extract(cx, cell, form, values[i], label.edges[i].jump->inputs);
  const size_t first_output = target->outputs.size();
  const Val merged = fill(cx, form, [&](ir::Type type) {
    ir::Value* output = cx.module.arena.add_output(target, type);
    if (cell != nullptr && cell->name) output->name = text_of(cell->name);
    return output;
  });
  link_new_choices(cx, label, *target, first_output);
  const Val numpy = values[0] && kinds_of(merged).is(ir::kReal) ? numpy_class(cx, values[0]) : Val();
  const auto is_alike = [&](const Val& value) { return value && numpy_class(cx, value).is(numpy); };
  return numpy && std::ranges::all_of(values, is_alike) ? as_numpy_number(cx, merged, numpy) : merged;
}

}  // namespace

Val land(Context& cx, Label& label, ir::Node* target) {
  Flow& flow = cx.flow;
  if (flow.alive()) flow.jump(label);
  if (label.edges.empty()) return {};
  if (target == nullptr && flow.resume_directly(label)) return label.edges[0].value;

  flow.undo(label.start);
  ++cx.lifetimes.merges;
  if (target == nullptr) {
    target = cx.module.arena.make_node(ir::Op::Block);
    target->location = current_location(cx);
    flow.enclose(label.start, target);
  }
  flow.continue_in(label.start.region);

  std::vector<EdgeState> states;
  std::vector<Cell*> cells;
  std::unordered_set<Cell*> seen;
  for (Edge& edge : label.edges) {
    edge.jump->target = target;
    states.emplace_back(edge);
    for (const auto& [cell, value] : edge.writes) {
      if (!cell->dead && seen.insert(cell).second) cells.push_back(cell);
    }
  }
  // Hundreds of edges with thousands of cells take longer than the steps that led to them.
  cx.budget.earlier_nodes += std::ssize(cells) * std::ssize(states) / kMergesInNode;
  // Nothing is written until all are merged, since each merge reads the state at the label's start.
  Val result = merge(cx, label, target, states, nullptr);
  Vals merged;
  for (Cell* cell : cells) merged.push_back(merge(cx, label, target, states, cell));
  for (size_t i = 0; i < cells.size(); ++i) {
    if (!merged[i].is(cells[i]->value)) flow.write(cells[i], merged[i]);
  }
  return result;
}

}  // namespace rushlight::frontend
