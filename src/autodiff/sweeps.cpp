#include "autodiff/sweeps.h"

#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace rushlight::autodiff {
namespace {

using Changes = std::unordered_map<const Node*, Node*>;

Nodes nodes_of(const Seeds& seeds) {
  const auto nodes = std::views::keys(seeds);
  return {nodes.begin(), nodes.end()};
}

}  // namespace

Nodes ancestors(const Nodes& roots) {
  Nodes found;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](Node* node) {
    if (node != nullptr && node->is_tracked() && seen.insert(node).second) found.push_back(node);
  };
  std::ranges::for_each(roots, visit);
  for (size_t i = 0; i < found.size(); ++i) {
    std::ranges::for_each(found[i]->operands, visit);
    if (const primitives::Summary* summary = summary_of(*found[i])) visit(summary->value);
  }
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

Nodes between(const Nodes& sources, const Nodes& roots) {
  std::unordered_set<const Node*> reached(sources.begin(), sources.end());
  Nodes path;
  for (Node* node : ancestors(roots)) {
    const auto is_reached = [&](const Node* one) { return reached.contains(one); };
    if (!is_reached(node) && std::ranges::none_of(node->operands, is_reached)) continue;
    reached.insert(node);
    path.push_back(node);
  }
  return path;
}

Node* push_forward(Builder& b, const Seeds& tangents, Node* output) {
  Rules rules(b, true);
  Changes known(tangents.begin(), tangents.end());
  for (Node* node : between(nodes_of(tangents), {output})) {
    if (known[node] != nullptr) continue;
    Nodes of_operands;
    for (const Node* operand : node->operands) of_operands.push_back(known[operand]);
    known[node] = rules.push(node, of_operands);
  }
  return known[output];
}

Nodes pull_back(Builder& b, const Seeds& cotangents, const Nodes& inputs, bool keeps_graph) {
  Rules rules(b, keeps_graph);
  const Nodes path = between(inputs, nodes_of(cotangents));
  Changes known;
  for (const Node* node : path) known[node] = nullptr;
  for (const auto& [node, cotangent] : cotangents) {
    if (known.contains(node))
      known[node] = add_changes(b, known[node], keeps_graph ? cotangent : plain_of(cotangent));
  }
  for (Node* node : std::views::reverse(path)) {
    for (size_t i = 0; i < node->operands.size() && known[node] != nullptr; ++i) {
      const auto total = known.find(node->operands[i]);
      if (total != known.end())
        total->second = add_changes(b, total->second, rules.pull(node, i, known[node]));
    }
  }
  Nodes gradients;
  for (const Node* input : inputs) {
    const auto total = known.find(input);
    gradients.push_back(total == known.end()       ? nullptr
                        : total->second != nullptr ? total->second
                                                   : b.zeros_like(input));
  }
  return gradients;
}

Node* forget(Builder& b, const Nodes& variables, Node* node) {
  Changes changed;
  const auto now = [&](Node* old) { return changed.contains(old) ? changed[old] : old; };
  for (Node* old : between(variables, {node})) {
    Nodes operands;
    for (Node* operand : old->operands) operands.push_back(now(operand));
    Node* made = nullptr;
    if (std::ranges::none_of(operands, &Node::is_tracked)) {
      made = old->plain;
    } else if (old->prim != Prim::Track) {
      made = b.copy(*old, now);
    } else {
      made = b.track(operands[0], {operands.begin() + 1, operands.end()});
      made->plain = old->plain;
      made->payload = old->payload;
      made->batches = old->batches;
    }
    changed[old] = made;
  }
  return now(node);
}

}  // namespace rushlight::autodiff
