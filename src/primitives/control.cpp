#include "primitives/control.h"

namespace rushlight::primitives {
namespace {

/// The first to leave a block says what its results are like.
void leave(Builder& b, Node* block, const Nodes& results) {
  if (block->as<payload::Control>().receivers.empty()) {
    for (const Node* result : results) add_receiver(b, block, result);
  }
  b.append(b.make({.prim = Prim::Exit, .operands = results, .payload = payload::Target{block}}));
}

}  // namespace

Node* add_receiver(Builder& b, Node* owner, const Node* like) {
  return owner->as<payload::Control>().receivers.emplace_back(b.make({.prim = Prim::Parameter,
                                                                      .element = like->element,
                                                                      .shape = like->shape,
                                                                      .payload = payload::Target{owner}}));
}

Nodes branch(Builder& b, Node* condition, const std::function<Nodes()>& taken,
             const std::function<Nodes()>& otherwise) {
  if (condition->is_constant()) return condition->hint != 0 ? taken() : otherwise();
  Node* block = b.make({.prim = Prim::Block});
  b.open(block);
  b.open(b.make({.prim = Prim::When, .operands = {condition}}));
  leave(b, block, taken());
  b.close();
  leave(b, block, otherwise());
  b.close();
  return block->as<payload::Control>().receivers;
}

Nodes loop(Builder& b, const Nodes& initial, const std::function<Nodes(const Nodes&, const LeaveIf&)>& turn) {
  Node* block = b.make({.prim = Prim::Block});
  b.open(block);
  Node* head = b.make({.prim = Prim::Loop, .operands = initial});
  b.open(head);
  Nodes values;
  for (const Node* value : initial) values.push_back(add_receiver(b, head, value));
  values = turn(values, [&](Node* condition, const Nodes& results) {
    b.open(b.make({.prim = Prim::When, .operands = {condition}}));
    leave(b, block, results);
    b.close();
  });
  b.append(b.make({.prim = Prim::Repeat, .operands = values, .payload = payload::Target{head}}));
  b.close();
  b.close();
  return block->as<payload::Control>().receivers;
}

}  // namespace rushlight::primitives
