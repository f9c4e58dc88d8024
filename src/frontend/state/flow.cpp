#include "frontend/state/flow.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "frontend/state/revisions.h"
#include "frontend/values/contents.h"

namespace rushlight::frontend {

void Flow::append(ir::Node* node) {
  ir::append(region_, node);
  if (ir::is_terminator(node->op)) region_ = nullptr;
}

void Flow::enclose(const Mark& mark, ir::Node* node) {
  std::vector<ir::Node*>& nodes = mark.region->nodes;
  for (size_t i = mark.nodes; i < nodes.size(); ++i) ir::append(node->regions[0], nodes[i]);
  nodes.resize(mark.nodes);
  ir::append(mark.region, node);
}

Cell* Flow::make_cell(Cell cell) {
  if (cell.birth == 0) cell.birth = ++time_;
  return &cells_.emplace_back(std::move(cell));
}

void Flow::journal(Cell* cell, Val value) {
  complete_edges();
  if (touched != nullptr) touched->push_back(cell);
  journal_.emplace_back(cell, std::exchange(cell->value, std::move(value)));
}

void Flow::write(Cell* cell, Val value) {
  journal(cell, std::move(value));
  if (cell->role == Cell::Role::Content && cell->value && PyTuple_Check(cell->value.ptr()))
    restore_container(cell);
}

void Flow::commit(Cell* content) { journal(content, content_of(content->container)); }

void Flow::undo(const Mark& mark) {
  complete_edges();
  std::unordered_set<Cell*> containers;
  for (; journal_.size() > mark.writes; journal_.pop_back()) {
    auto& [cell, old] = journal_.back();
    cell->value = std::move(old);
    if (cell->role == Cell::Role::Content) containers.insert(cell);
  }
  for (Cell* cell : containers) restore_container(cell);
}

std::vector<std::pair<Cell*, Val>> Flow::writes_since(const Mark& mark) const {
  std::vector<std::pair<Cell*, Val>> writes;
  std::unordered_set<Cell*> seen;
  for (size_t i = mark.writes; i < journal_.size(); ++i) {
    Cell* cell = journal_[i].first;
    if (!cell->dead && seen.insert(cell).second) writes.emplace_back(cell, value_in(cell));
  }
  return writes;
}

Mark Flow::mark() { return {region_, region_->nodes.size(), journal_.size(), jumps_.size(), ++time_}; }

void Flow::jump(Label& label, Val value) {
  complete_edges();
  ir::Node* node = arena_.make_node(ir::Op::Exit);
  append(node);
  label.edges.push_back({.jump = node, .value = std::move(value)});
  jumps_.emplace_back(&label, label.start.time);
  incomplete_ = &label;
}

bool Flow::resume_directly(Label& label) {
  if (incomplete_ != &label || label.edges.size() != 1) return false;
  std::vector<ir::Node*>& nodes = label.start.region->nodes;
  if (nodes.empty() || nodes.back() != label.edges.back().jump) return false;
  nodes.pop_back();
  jumps_.pop_back();
  incomplete_ = nullptr;
  region_ = label.start.region;
  return true;
}

void Flow::complete_edges() {
  if (Label* label = std::exchange(incomplete_, nullptr))
    label->edges.back().writes = writes_since(label->start);
}

bool Flow::jumped_past(const Mark& mark) const {
  return std::any_of(jumps_.begin() + static_cast<ptrdiff_t>(mark.jumps), jumps_.end(),
                     [&](const auto& jump) { return jump.second < mark.time; });
}

void Flow::roll_back(const Mark& mark) {
  undo(mark);
  // Labels made since the mark may be gone already, and do not matter.
  for (; jumps_.size() > mark.jumps; jumps_.pop_back()) {
    if (jumps_.back().second < mark.time) jumps_.back().first->edges.pop_back();
  }
  region_ = mark.region;
  region_->nodes.resize(mark.nodes);
}

}  // namespace rushlight::frontend
