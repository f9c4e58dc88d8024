#include "autodiff/sweeps.h"

#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/replay.h"

namespace rushlight::autodiff {
namespace {

using Changes = std::unordered_map<const Node*, Node*>;
/// By hub.
using ChangesOfResults = std::unordered_map<const Node*, Nodes>;

Nodes nodes_of(const Seeds& seeds) {
  const auto nodes = std::views::keys(seeds);
  return {nodes.begin(), nodes.end()};
}

bool any_is_given(const Nodes& changes) { return std::ranges::any_of(changes, std::identity()); }

/// In a loop that is being built, a variable from before it may also matter through the earlier turns.
Nodes path_of_sweep(const Nodes& variables, const Nodes& outputs) {
  for (const Node* node : ancestors(outputs)) {
    const primitives::Custom* custom = custom_of(node);
    if (custom == nullptr || custom->joint == nullptr || !custom->joint->is_open()) continue;
    const auto is_later = [&](Node* one) { return one->id > node->id && plain_of(one)->prim != Prim::Input; };
    primitives::require(std::ranges::all_of(variables, is_later),
                        "a turn of a loop takes a derivative through the turns before it");
  }
  return between(variables, outputs);
}

/// Runs a Track's hook, and hands its cotangent to a joint or on from one. False if its formula is still to
/// be followed.
bool pull_custom(Builder& b, Node* node, Changes& known, ChangesOfResults& of_results, bool keeps_graph) {
  // A hook may add others.
  const primitives::Custom custom = *custom_of(node);
  if (custom.hook && known[node] != nullptr) known[node] = custom.hook(known[node], keeps_graph);
  if (custom.result >= 0 && known[node] != nullptr && known.contains(node->operands[1])) {
    Nodes& cotangents = of_results[node->operands[1]];
    cotangents.resize(custom_of(node->operands[1])->joint->result_count());
    cotangents[custom.result] = add_changes(b, cotangents[custom.result], known[node]);
  }
  if (custom.joint == nullptr || !of_results.contains(node)) return custom.result >= 0;
  const Nodes operands = operands_of_hub(node);
  std::vector<bool> wanted;
  for (const Node* operand : operands) wanted.push_back(known.contains(operand));
  const Nodes changes = custom.joint->pull(b, node, of_results[node], wanted, keeps_graph);
  for (size_t i = 0; i < changes.size(); ++i) {
    if (wanted[i]) known[operands[i]] = add_changes(b, known[operands[i]], changes[i]);
  }
  return true;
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
  return push_all(b, tangents, {output}, Carrying::Tangents)[0];
}

Nodes push_all(Builder& b, const Seeds& seeds, const Nodes& outputs, Carrying carrying) {
  Rules rules(b, true);
  Changes known(seeds.begin(), seeds.end());
  ChangesOfResults of_results;
  for (Node* node : path_of_sweep(nodes_of(seeds), outputs)) {
    // One variable may depend on another.
    Node* seed = known[node];
    if (seed != nullptr && carrying == Carrying::Tangents) continue;
    Nodes of_operands;
    for (const Node* operand : node->operands) of_operands.push_back(known[operand]);
    const primitives::Custom* custom = custom_of(node);
    if (custom != nullptr && custom->joint != nullptr) {
      if (any_is_given(of_operands))
        of_results[node] =
            custom->joint->push(b, node, {of_operands.begin() + 1, of_operands.end()}, carrying);
    } else if (custom != nullptr && custom->result >= 0) {
      if (of_results.contains(node->operands[1])) known[node] = of_results[node->operands[1]][custom->result];
      if (known[node] != nullptr && carrying == Carrying::Tangents)
        known[node] = cropped(b, known[node], node->shape);
    } else if (carrying == Carrying::Tangents) {
      known[node] = rules.push(node, of_operands);
    } else {
      known[node] = any_dependence(b, of_operands);
    }
    if (seed != nullptr) known[node] = any_dependence(b, {seed, known[node]});
  }
  Nodes changes;
  for (const Node* output : outputs) changes.push_back(known[output]);
  return changes;
}

Nodes pull_back(Builder& b, const Seeds& cotangents, const Nodes& inputs, bool keeps_graph) {
  Rules rules(b, keeps_graph);
  const Nodes path = path_of_sweep(inputs, nodes_of(cotangents));
  Changes known;
  ChangesOfResults of_results;
  for (const Node* node : path) known[node] = nullptr;
  for (const auto& [node, cotangent] : cotangents) {
    if (known.contains(node))
      known[node] = add_changes(b, known[node], keeps_graph ? cotangent : plain_of(cotangent));
  }
  for (Node* node : std::views::reverse(path)) {
    if (custom_of(node) != nullptr && pull_custom(b, node, known, of_results, keeps_graph)) continue;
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
