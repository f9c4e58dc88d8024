#include "rewrites/postpone_totals.h"

#include <utility>

namespace rushlight::primitives {
namespace {

/// `follows_rows` has, by id, whether a value is made of the sums of rows with no other pass between.
void postpone_in(Body& body, std::vector<bool>& follows_rows) {
  Nodes waiting;
  for (Node* node : std::exchange(body.nodes, {})) {
    const Family family = info(node->prim).family;
    const bool is_local = is_pointwise(node->prim) || node->prim == Prim::View;
    const bool has_rows =
        std::ranges::any_of(node->operands, [&](const Node* one) { return follows_rows[one->id]; });
    follows_rows[node->id] = !node->is_single() && (node->prim == Prim::Reduce || (is_local && has_rows));

    bool needs_waiting = false;
    const auto note = [&](const Node* used) { needs_waiting |= std::ranges::count(waiting, used) > 0; };
    std::ranges::for_each(node->operands, note);
    for_each_extent(*node, note);
    if (node->is_single() && (is_local ? needs_waiting : node->prim == Prim::Reduce && has_rows)) {
      waiting.push_back(node);
      continue;
    }
    if (needs_waiting || family >= Family::Control)
      std::ranges::copy(std::exchange(waiting, {}), std::back_inserter(body.nodes));
    body.nodes.push_back(node);
    if (Body* inner = body_of(*node)) postpone_in(*inner, follows_rows);
  }
  std::ranges::copy(waiting, std::back_inserter(body.nodes));
}

}  // namespace

void postpone_totals(Program& program) {
  std::vector<bool> follows_rows(program.nodes.size());
  postpone_in(program.main, follows_rows);
}

}  // namespace rushlight::primitives
