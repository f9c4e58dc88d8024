#include "rewrites/sweeps/split_sums.h"

namespace rushlight::primitives::sweeps {
namespace {

/// A value, or the product of two.
using Term = std::pair<Node*, Node*>;

/// By level.
std::map<int, std::vector<Term>> terms_of(const Roles& roles, Node* sum) {
  constexpr size_t kMostTerms = 256;
  const auto level_of = [&](const Node* node) {
    return roles.of(node).role == Role::Row ? roles.of(node).level : roles.level_of_whole(node);
  };
  std::map<int, std::vector<Term>> terms;
  Nodes pending = {sum};
  for (size_t count = 0; !pending.empty(); ++count) {
    Node* node = pending.back();
    pending.pop_back();
    const Nodes& in = node->operands;
    if ((node->prim != Prim::Add && node->prim != Prim::MulAdd) || roles.of(node).role != Role::Row ||
        count >= kMostTerms) {
      terms[level_of(node)].emplace_back(node, nullptr);
    } else if (node->prim == Prim::Add) {
      pending.insert(pending.end(), in.begin(), in.end());
    } else {
      terms[std::max(level_of(in[0]), level_of(in[1]))].emplace_back(in[0], in[1]);
      pending.push_back(in[2]);
    }
  }
  return terms;
}

Node* total_of(Builder& b, const std::vector<Term>& terms) {
  Node* total = nullptr;
  for (const auto& [value, factor] : terms) {
    if (total == nullptr) {
      total = factor != nullptr ? b.mul(value, factor) : value;
    } else {
      total = factor != nullptr ? b.apply(Prim::MulAdd, {value, factor, total}) : b.add(total, value);
    }
  }
  return total;
}

}  // namespace

bool split_sums(Stretch& stretch, const Roles& roles) {
  Builder b(stretch.program);
  Replacements replacements;
  for (const Node* node : Nodes(stretch.nodes)) {
    if (node->prim != Prim::Reduce || node->as<payload::Fold>().combine != Prim::Add ||
        roles.of(node).role != Role::Row)
      continue;
    const auto terms = terms_of(roles, node->operands[0]);
    if (terms.size() < 2) continue;
    stretch.add(stretch.check_for({node}), [&] {
      Node*& sum = replacements[node];
      for (const auto& [level, at_level] : terms) {
        Node* all = b.broadcast(total_of(b, at_level), node->operands[0]->shape);
        Node* part = b.reduce(Prim::Add, all, node->as<payload::Fold>().axes);
        sum = sum != nullptr ? b.add(sum, part) : part;
      }
    });
  }
  if (!replacements.empty()) stretch.finish(replacements);
  return !replacements.empty();
}

}  // namespace rushlight::primitives::sweeps
