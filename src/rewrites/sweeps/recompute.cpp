#include "rewrites/sweeps/recompute.h"

#include "rewrites/sweeps/min_cut.h"

namespace rushlight::primitives::sweeps {
namespace {

// For a float32, as Roles::cost_of counts. Edges are many, so theirs are charged for the memory too.
constexpr int64_t kLoad = 8;
constexpr int64_t kStore = 24;
constexpr int64_t kStoreForEdge = 96;

class Chooser {
 public:
  Chooser(const Roles& roles, std::vector<Pass>& passes) : roles_(roles), passes_(passes) {
    for (size_t number = 0; number < passes.size(); ++number) {
      for (const Node* node : cone_of(roles, passes[number].results)) first_use_.try_emplace(node, number);
      for (const Node* node : passes[number].results) stored_by_.emplace(node, number);
    }
  }

  void choose_for(size_t number) {
    Pass& pass = passes_[number];
    const Nodes cone = cone_of(roles_, pass.results);
    // Each node has a vertex for being needed here, and after it one for being computed here.
    MinCut cut;
    std::unordered_map<const Node*, int> needed;
    std::unordered_map<const Node*, size_t> homes;
    for (const Node* node : cone) {
      const int vertex = needed[node] = cut.add_vertex();
      cut.add_vertex();
      size_t& home = homes[node] = first_pass_for(*node);
      for (size_t i = 0; i < node->operands.size(); ++i) {
        if (!roles_.is_inner(*node, i)) continue;
        cut.add_edge(vertex + 1, needed.at(node->operands[i]), MinCut::kUncuttable);
        home = std::max(home, homes.at(node->operands[i]));
      }
      // What no earlier pass computes costs the same in whichever does.
      const bool is_repeated = first_use_.at(node) < number;
      if (is_repeated) home = first_use_.at(node);
      const auto stored = stored_by_.find(node);
      const bool is_stored = stored != stored_by_.end();
      if (is_stored) home = stored->second;
      const bool may_load = home < number && node->prim != Prim::View;
      cut.add_edge(vertex, vertex + 1, may_load ? cost_of_loading(*node, is_stored) : MinCut::kUncuttable);
      if (is_repeated) cut.add_edge(vertex + 1, MinCut::kSink, roles_.cost_of(*node));
    }
    for (const Node* result : pass.results)
      cut.add_edge(MinCut::kSource, needed.at(result), MinCut::kUncuttable);
    cut.solve();

    std::unordered_set<const Node*> wanted(pass.results.begin(), pass.results.end());
    for (auto place = cone.rbegin(); place != cone.rend(); ++place) {
      Node* node = *place;
      if (!wanted.contains(node)) continue;
      if (!cut.is_with_source(needed.at(node) + 1)) {
        if (stored_by_.emplace(node, homes.at(node)).second) passes_[homes.at(node)].results.push_back(node);
        continue;
      }
      pass.computed.push_back(node);
      for (size_t i = 0; i < node->operands.size(); ++i) {
        if (roles_.is_inner(*node, i)) wanted.insert(node->operands[i]);
      }
    }
    std::ranges::reverse(pass.computed);
  }

 private:
  size_t first_pass_for(const Node& node) const {
    return std::ranges::lower_bound(passes_, roles_.of(&node).level, {}, &Pass::level) - passes_.begin();
  }

  int64_t cost_of_loading(const Node& node, bool is_stored) const {
    const int64_t each = is_stored ? kLoad : roles_.axis.is_sent ? kStoreForEdge : kStore;
    return each * roles_.of(&node).width;
  }

  const Roles& roles_;
  std::vector<Pass>& passes_;
  /// The first pass that would compute a node if nothing were stored, and the one that leaves it behind.
  std::unordered_map<const Node*, size_t> first_use_;
  std::unordered_map<const Node*, size_t> stored_by_;
};

}  // namespace

void choose_what_to_store(const Roles& roles, std::vector<Pass>& passes) {
  Chooser chooser(roles, passes);
  for (size_t number = passes.size(); number-- > 0;) chooser.choose_for(number);
}

}  // namespace rushlight::primitives::sweeps
