#include "rewrites/narrow_receivers.h"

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
  for (Node* jump : jumps) {
    insert_before(program, *jump, [&](Builder& b) {
      for (size_t i = 0; Node * receiver : *receivers_of(*jump)) {
        if (narrow.contains(receiver)) jump->operands[i] = b.cast(jump->operands[i], Element::Float16);
        ++i;
      }
    });
  }
  remove_dead_code(program);
}

}  // namespace rushlight::primitives
