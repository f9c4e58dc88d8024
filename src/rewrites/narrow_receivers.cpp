#include "rewrites/narrow_receivers.h"

#include <cmath>
#include <map>

#include "rewrites/insert.h"

namespace rushlight::primitives {
namespace {

bool narrows(const Node& node) { return node.prim == Prim::Cast && node.element == Element::Float16; }

std::set<Node*> find_narrow(const Program& program, const Nodes& jumps) {
  std::set<Node*> narrow;
  for (const Node* jump : jumps) {
    for (Node* receiver : *receivers_of(*jump)) {
      if (receiver->element == Element::Float32 && !receiver->is_single()) narrow.insert(receiver);
    }
  }
  walk(program.main, [&](const Node& node) {
    if (narrows(node) || receivers_of(node) != nullptr) return;
    for (Node* operand : node.operands) narrow.erase(operand);
  });
  for (size_t before = 0; std::exchange(before, narrow.size()) != narrow.size();) {
    for (const Node* jump : jumps) {
      for (size_t i = 0; Node * receiver : *receivers_of(*jump)) {
        if (!narrow.contains(receiver)) narrow.erase(jump->operands[i]);
        ++i;
      }
    }
  }
  return narrow;
}

/// The halves that `node` tests for an overflow, or null if it does no such thing.
Node* range_checked_by(const Node& node) {
  if (node.prim != Prim::Check || node.as<payload::Failure>().status != Status::Overflow) return nullptr;
  const Node* test = node.operands[0];
  while (test->prim == Prim::Reduce || test->prim == Prim::Reshape) test = test->operands[0];
  if (test->prim != Prim::Ne || test->operands[0]->prim != Prim::Abs) return nullptr;
  const Node* widened = test->operands[0]->operands[0];
  return widened->prim == Prim::Cast ? widened->operands[0] : nullptr;
}

/// Takes out the range checks of narrow receivers, which would read a whole cache in each turn. Gives the
/// site of the check for each receiver that needs one where it is given floats.
std::map<Node*, int> take_range_checks(Program& program, const Nodes& jumps, const std::set<Node*>& narrow) {
  std::map<Node*, int> sites;
  Nodes checks;
  walk(program.main, [&](Node& node) {
    if (!narrow.contains(range_checked_by(node))) return;
    sites.emplace(range_checked_by(node), node.as<payload::Failure>().site);
    checks.push_back(&node);
  });
  for (Node* check : checks) std::erase(check->parent->nodes, check);
  for (size_t before = 0; std::exchange(before, sites.size()) != sites.size();) {
    for (const Node* jump : jumps) {
      for (size_t i = 0; Node * receiver : *receivers_of(*jump)) {
        if (sites.contains(receiver)) sites.emplace(jump->operands[i], sites.at(receiver));
        ++i;
      }
    }
  }
  return sites;
}

}  // namespace

void narrow_receivers(Program& program) {
  Nodes jumps;
  walk(program.main, [&](Node& node) {
    if (receivers_of(node) != nullptr) jumps.push_back(&node);
  });
  const std::set<Node*> narrow = find_narrow(program, jumps);
  if (narrow.empty()) return;
  for (Node* receiver : narrow) receiver->element = Element::Float16;
  walk(program.main, [&](Node& node) {
    for (Node*& operand : node.operands) {
      if (narrows(*operand) && narrow.contains(operand->operands[0])) operand = operand->operands[0];
    }
  });
  const std::map<Node*, int> sites = take_range_checks(program, jumps, narrow);
  for (Node* jump : jumps) {
    insert_before(program, *jump, [&](Builder& b) {
      for (size_t i = 0; Node * receiver : *receivers_of(*jump)) {
        Node*& given = jump->operands[i++];
        if (!narrow.contains(receiver)) continue;
        const Node* source = given->prim == Prim::Cast ? given->operands[0] : given;
        given = b.cast(given, Element::Float16);
        if (source->element == Element::Float16 || !sites.contains(receiver)) continue;
        Node* size = b.apply(Prim::Abs, {b.cast(given, Element::Float32)});
        b.site = sites.at(receiver);
        b.check(b.ne(size, b.like(size, INFINITY)), Status::Overflow);
      }
    });
  }
  remove_dead_code(program);
}

}  // namespace rushlight::primitives
