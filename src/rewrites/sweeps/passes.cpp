#include "rewrites/sweeps/passes.h"

#include <climits>
#include <ranges>

#include "rewrites/sweeps/blocks.h"
#include "rewrites/sweeps/recompute.h"

namespace rushlight::primitives::sweeps {
namespace {

/// In elements of a row. Less is cheaper to store and to send afterwards than to make a pass for.
constexpr int64_t kLeastForOwnPass = 16;

class Planner {
 public:
  explicit Planner(const Roles& roles) : roles_(roles), nodes_(roles.stretch.nodes) {}

  std::vector<Pass> run() {
    place_sends();
    for (Node* node : nodes_) {
      if (roles_.stretch.is_handed_on(node)) store(node);
      const Role role = roles_.of(node).role;
      const bool stays = role == Role::Send && !placed_.contains(node);
      for (Node* whole : stays ? roles_.stretch.needs(*node) : roles_.wholes_for(*node)) store(whole);
      if (role == Role::Send) store(node->operands[0]);
    }
    place_totals();
    std::vector<Pass> passes;
    for (auto& [level, at_level] : levels_) std::ranges::move(at_level, std::back_inserter(passes));
    choose_what_to_store(roles_, passes);
    size_blocks(roles_, passes);
    return passes;
  }

 private:
  Pass& first_at(int level) {
    std::vector<Pass>& passes = levels_[level];
    return passes.empty() ? passes.emplace_back(Pass{level}) : passes.front();
  }

  /// A pass has one order of the rows, so each key needs its own.
  void place_sends() {
    std::map<std::pair<int, int>, Nodes> groups;
    for (Node* node : nodes_) {
      if (const Member& member = roles_.of(node); member.role == Role::Send)
        groups[{member.level, member.key}].push_back(node);
    }
    for (const bool wide : {true, false}) {
      for (const auto& [place, sends] : groups) {
        int64_t width = 0;
        for (const Node* send : sends) width += roles_.of(send).width;
        std::vector<Pass>& passes = levels_[place.first];
        if ((width >= kLeastForOwnPass) != wide || (!wide && !passes.empty())) continue;
        passes.push_back({place.first, place.second, sends});
        placed_.insert(sends.begin(), sends.end());
      }
    }
  }

  /// For a value of which something needs all the rows at once.
  void store(Node* node) {
    while (node->prim == Prim::View && roles_.of(node).role == Role::Row) node = node->operands[0];
    if (roles_.of(node).role == Role::Row && placed_.insert(node).second)
      first_at(roles_.of(node).level).results.push_back(node);
  }

  /// By node: the level at which a pass first needs it, or what follows from it.
  std::unordered_map<const Node*, int> deadlines() const {
    std::unordered_map<const Node*, int> deadlines;
    for (const Node* node : nodes_) deadlines[node] = INT_MAX;
    for (const Node* node : std::views::reverse(nodes_)) {
      const Member& member = roles_.of(node);
      const int own = member.role == Role::Outside ? deadlines[node] : member.level;
      for (const Node* needed : roles_.stretch.needs(*node))
        deadlines[needed] = std::min(deadlines[needed], own);
    }
    return deadlines;
  }

  /// A total that can wait goes to the pass that has done most of its work already.
  void place_totals() {
    std::map<std::pair<int, size_t>, std::unordered_set<const Node*>> cones;
    for (const auto& [level, passes] : levels_) {
      for (size_t i = 0; i < passes.size(); ++i) {
        const Nodes cone = cone_of(roles_, passes[i].results);
        cones[{level, i}] = {cone.begin(), cone.end()};
      }
    }
    const std::unordered_map<const Node*, int> deadline = deadlines();
    // The latest come first, so that there are passes for the others to join.
    Nodes totals;
    std::ranges::copy_if(nodes_, std::back_inserter(totals),
                         [&](const Node* node) { return roles_.of(node).role == Role::Total; });
    std::ranges::sort(totals, {},
                      [&](const Node* node) { return std::pair(-roles_.of(node).level, node->id); });
    for (Node* total : totals) {
      const Nodes own = cone_of(roles_, {total});
      std::pair<int, size_t> best(roles_.of(total).level, 0);
      int64_t most = -1;
      for (const auto& [place, cone] : cones) {
        if (place.first < roles_.of(total).level || place.first >= deadline.at(total)) continue;
        int64_t shared = 0;
        for (const Node* node : own) shared += cone.contains(node) ? roles_.cost_of(*node) : 0;
        if (shared > most) best = place;
        most = std::max(most, shared);
      }
      first_at(best.first);
      levels_[best.first][best.second].results.push_back(total);
      cones[best].insert(own.begin(), own.end());
    }
  }

  const Roles& roles_;
  const Nodes& nodes_;
  std::map<int, std::vector<Pass>> levels_;
  std::unordered_set<const Node*> placed_;
};

}  // namespace

Nodes cone_of(const Roles& roles, Nodes results) {
  std::unordered_set<const Node*> seen;
  while (!results.empty()) {
    const Node* node = results.back();
    results.pop_back();
    if (!seen.insert(node).second) continue;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (roles.is_inner(*node, i)) results.push_back(node->operands[i]);
    }
  }
  std::ranges::copy_if(roles.stretch.nodes, std::back_inserter(results),
                       [&](const Node* node) { return seen.contains(node); });
  return results;
}

std::vector<Pass> plan_passes(const Roles& roles) { return Planner(roles).run(); }

}  // namespace rushlight::primitives::sweeps
