#include "rewrites/components/sizes.h"

namespace rushlight::primitives::components {
namespace {

constexpr int64_t kWidestPoint = 4;
constexpr int kRounds = 2;

class Settler {
 public:
  Settler(Builder& b, Edits& edits) : b_(b), edits_(edits) {}

  Nodes run(bool guesses) {
    Program& program = b_.program();
    // An equation between products may be simple once the later ones are known.
    for (int round = 0; round < kRounds; ++round) {
      for (const Node* guard : program.guards) learn(*guard);
    }
    Nodes inputs;
    std::ranges::copy_if(program.prologue.nodes, std::back_inserter(inputs),
                         [](const Node* node) { return node->prim == Prim::Input; });
    Nodes guessed;
    for (const Node* input : inputs) {
      if (!guesses || input->rank() != 2 || !is_float(input->element)) continue;
      Node* width = settled(input->shape[1]);
      if (width->prim != Prim::Argument || width->hint > kWidestPoint ||
          input->shape[0]->hint <= kWidestPoint)
        continue;
      equate(guessed.emplace_back(width), b_.integer(width->hint));
    }
    for (Node* input : inputs) settle(*input);
    walk(program.main, [&](Node& node) { settle(node); });
    return guessed;
  }

 private:
  void equate(const Node* argument, Node* value) {
    equals_[argument] = value;
    settled_.clear();
  }

  void learn(const Node& guard) {
    if (guard.prim == Prim::And) {
      for (const Node* operand : guard.operands) learn(*operand);
    }
    if (guard.prim != Prim::Eq || !guard.operands[0]->is_index()) return;
    const Polynomial gap = settled(guard.operands[0])->polynomial - settled(guard.operands[1])->polynomial;
    if (gap.terms().size() != 2) return;
    const auto& [low, low_factor] = gap.terms()[0];
    const auto& [high, high_factor] = gap.terms()[1];
    const auto argument_in = [&](const Polynomial::Monomial& monomial) {
      Node* node = monomial.size() == 1 ? &b_.program().nodes[monomial[0]] : nullptr;
      return node != nullptr && node->prim == Prim::Argument ? node : nullptr;
    };
    const Node* later = argument_in(high);
    if (later == nullptr) return;
    if (low.empty()) return equate(later, b_.integer(later->hint));
    if (argument_in(low) != nullptr && low_factor == -high_factor) equate(later, argument_in(low));
  }

  Node* settled(Node* scalar) {
    if (!scalar->invariant || !scalar->is_index() || scalar->is_constant()) return scalar;
    if (const auto found = equals_.find(scalar); found != equals_.end()) return settled(found->second);
    if (scalar->operands.empty() || !std::ranges::all_of(scalar->operands, &Node::is_index)) return scalar;
    if (const auto found = settled_.find(scalar); found != settled_.end()) return found->second;
    Nodes operands;
    for (Node* operand : scalar->operands) operands.push_back(settled(operand));
    const bool cancels = scalar->prim == Prim::Div && operands[1]->is_constant();
    return settled_[scalar] =
               cancels ? b_.exact_quotient(operands[0], operands[1]) : b_.apply(scalar->prim, operands);
  }

  void settle(Nodes& scalars) {
    for (Node*& scalar : scalars) edits_.set(scalar, settled(scalar));
  }

  void settle(IndexMap& map) {
    for (IndexRow& row : map) {
      edits_.set(row.offset, settled(row.offset));
      settle(row.steps);
    }
  }

  void settle(Node& node) {
    settle(node.shape);
    if (node.rank() > 0 && is_pointwise(node.prim)) settle(node.operands);
    if (auto* input = std::get_if<payload::Input>(&node.payload)) settle(input->strides);
    if (auto* output = std::get_if<payload::Output>(&node.payload)) settle(output->strides);
    if (auto* view = std::get_if<payload::View>(&node.payload)) settle(view->map);
    if (auto* write = std::get_if<payload::Write>(&node.payload)) settle(write->map);
    if (auto* sum = std::get_if<payload::Contraction>(&node.payload)) {
      settle(sum->space);
      for (IndexMap& map : sum->maps) settle(map);
    }
    if (const auto* control = node.find<payload::Control>()) {
      for (Node* receiver : control->receivers) settle(receiver->shape);
    }
  }

  Builder& b_;
  Edits& edits_;
  /// For an argument, a constant or an earlier argument.
  std::map<const Node*, Node*> equals_;
  std::unordered_map<const Node*, Node*> settled_;
};

}  // namespace

Nodes settle_sizes(Builder& b, Edits& edits, bool guesses) { return Settler(b, edits).run(guesses); }

}  // namespace rushlight::primitives::components
