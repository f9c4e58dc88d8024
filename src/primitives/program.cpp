#include "primitives/program.h"

#include <array>
#include <unordered_map>

namespace rushlight::primitives {
namespace {

class Liveness {
 public:
  explicit Liveness(Program& program) : program_(program), live_(program.nodes.size()) {
    walk(program.main, [&](Node& node) {
      if (const Nodes* receivers = receivers_of(node)) {
        for (size_t i = 0; i < receivers->size(); ++i) sources_[(*receivers)[i]].push_back(node.operands[i]);
      }
      if (info(node.prim).family >= Family::Control) mark(&node);
    });
    for (Node* guard : program.guards) mark(guard);
    while (!pending_.empty()) {
      Node* node = pending_.back();
      pending_.pop_back();
      mark_uses(*node);
    }
  }

  bool dead(const Node* node) const { return !live_[node->id]; }

 private:
  void mark(Node* node) {
    if (dead(node)) pending_.push_back(node);
    live_[node->id] = true;
  }

  void mark_uses(Node& node) {
    if (receivers_of(node) == nullptr) {
      for (Node* operand : node.operands) mark(operand);
    }
    if (node.prim == Prim::Parameter) {
      for (Node* source : sources_[&node]) mark(source);
    }
    if (node.prim == Prim::Sweep) {
      for (Node* receiver : node.as<payload::Control>().receivers) mark(receiver);
    }
    for_each_extent(node, [&](Node* extent) { mark(extent); });
    if (node.limit != nullptr) mark(node.limit);
    for (const auto& [monomial, factor] : node.polynomial.terms()) {
      for (int id : monomial) mark(&program_.nodes[id]);
    }
  }

  Program& program_;
  std::vector<bool> live_;
  Nodes pending_;
  std::unordered_map<const Node*, Nodes> sources_;
};

}  // namespace

Node* Program::add(Node node) {
  node.id = static_cast<int>(nodes.size());
  Node* made = &nodes.emplace_back(std::move(node));
  if (made->is_index() && made->polynomial.terms().empty())
    made->polynomial = made->is_constant() ? Polynomial(made->hint) : Polynomial::variable(made->id);
  return made;
}

void remove_dead_code(Program& program) {
  const Liveness liveness(program);
  const auto dead = [&](const Node* node) { return liveness.dead(node); };
  walk(program.main, [&](Node& node) {
    if (const Nodes* receivers = receivers_of(node)) {
      Nodes kept;
      for (size_t i = 0; i < receivers->size(); ++i) {
        if (!dead((*receivers)[i])) kept.push_back(node.operands[i]);
      }
      node.operands = kept;
    }
  });
  std::erase_if(program.prologue.nodes, dead);
  std::erase_if(program.main.nodes, dead);
  walk(program.main, [&](Node& node) {
    if (auto* view = std::get_if<payload::View>(&node.payload)) view->summary = {};
    if (auto* control = std::get_if<payload::Control>(&node.payload)) {
      std::erase_if(control->receivers, dead);
      std::erase_if(control->body->nodes, dead);
    }
  });
}

bool guards_hold(const Program& program, std::span<const Word> words) {
  if (program.guards.empty()) return true;
  thread_local std::vector<Word> values;
  values.resize(std::max(values.size(), program.nodes.size()));
  for (const Node* node : program.prologue.nodes) {
    if (!node->invariant) continue;
    if (node->operands.empty()) {
      values[node->id] = node->is_constant() ? node->hint : words[node->as<payload::InWord>().word];
      continue;
    }
    std::array<Word, 3> operands{};
    for (size_t i = 0; i < node->operands.size(); ++i) operands[i] = values[node->operands[i]->id];
    values[node->id] = fold(node->prim, node->operands.back()->element, node->element, operands);
  }
  return std::ranges::all_of(program.guards, [](const Node* guard) { return values[guard->id] != 0; });
}

}  // namespace rushlight::primitives
