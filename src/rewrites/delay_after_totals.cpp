#include "rewrites/delay_after_totals.h"

#include <map>
#include <ranges>

namespace rushlight::primitives {
namespace {

bool is_total(const Node& node) { return node.prim == Prim::Reduce && node.is_single(); }

/// `waves` has, by id, how many totals or fixed nodes each node must wait for in a row.
void sort_by_wave(Body& body, std::vector<int>& waves) {
  int floor = 0;
  int highest = 0;
  for (Node* node : body.nodes) {
    int& wave = waves[node->id] = floor;
    const auto wait_for = [&](const Node* other) {
      if (other->parent == &body) wave = std::max(wave, waves[other->id] + (is_total(*other) ? 1 : 0));
    };
    std::ranges::for_each(node->operands, wait_for);
    for_each_extent(*node, wait_for);
    if (info(node->prim).family >= Family::Control) {
      wave = highest + 1;
      floor = wave + 1;
    }
    highest = std::max(highest, wave);
    if (Body* inner = body_of(*node)) sort_by_wave(*inner, waves);
  }
  std::multimap<int, Node*> sorted;
  for (Node* node : body.nodes) sorted.emplace(waves[node->id], node);
  std::ranges::copy(std::views::values(sorted), body.nodes.begin());
}

}  // namespace

void delay_after_totals(Program& program) {
  std::vector<int> waves(program.nodes.size());
  sort_by_wave(program.main, waves);
}

}  // namespace rushlight::primitives
