#include "schedule/epilogues.h"

#include <ranges>
#include <set>

#include "primitives/sweep.h"

namespace rushlight::schedule {
namespace {

using primitives::Element;
using primitives::Prim;

/// An epilogue is written for each shape of tile.
constexpr int kCostliestChain = 200;

/// Whether it is a narrow value made wide, and perhaps scaled. That is better stored narrow.
bool is_widened(const Node& node) {
  if (node.prim == Prim::Cast) {
    const Element from = node.operands[0]->element;
    return from != Element::Bool && info(from).bytes < 4 && info(node.element).bytes >= 4;
  }
  const auto is_scale = [](const Node* one) { return one->is_single() || one->prim == Prim::View; };
  return node.prim == Prim::Mul && ((is_scale(node.operands[0]) && is_widened(*node.operands[1])) ||
                                    (is_scale(node.operands[1]) && is_widened(*node.operands[0])));
}

class Finder {
 public:
  Finder(const std::vector<const Node*>& order, size_t node_count)
      : order_(order), users_(node_count), is_claimed_(node_count), has_gathered_(node_count) {
    for (int position = 0; const Node* node : order) {
      for (const Node* operand : node->operands) users_[operand->id].push_back(position);
      ++position;
      const auto has_gathered = [&](const Node* operand) { return has_gathered_[operand->id]; };
      has_gathered_[node->id] =
          is_swept(*node) &&
          (node->prim == Prim::Gather ||
           (is_pointwise(node->prim) && std::ranges::any_of(node->operands, has_gathered)));
    }
  }

  /// It takes in users in the program's order. Whenever none is left waiting, the last one could be the
  /// stage.
  Chain follow(const Node& product) {
    const auto& sum = product.as<primitives::payload::Contraction>();
    indices_ = {{&product, map_index(sum.maps[2], variable_index(sum.space, variables::kSpace))}};
    Chain chain{&product, &product, {}, indices_[&product]};
    std::vector<const Node*> members = {&product};
    std::set<int> waiting(users_[product.id].begin(), users_[product.id].end());
    for (int cost = 0; !waiting.empty() && cost < kCostliestChain;) {
      const Node& next = *order_[waiting.extract(waiting.begin()).value()];
      const std::optional<Index> index = index_in(next, product);
      if (!index) break;
      if (waiting.empty() && next.prim != Prim::View && !is_widened(next))
        chain = {&product, &next, members, *index};
      if (next.prim == Prim::Attend) break;
      indices_[&next] = *index;
      members.push_back(&next);
      waiting.insert(users_[next.id].begin(), users_[next.id].end());
      cost += info(next.prim).cost + 1;
    }
    is_claimed_[chain.stage->id] = true;
    for (const Node* member : chain.inside) is_claimed_[member->id] = true;
    return chain;
  }

 private:
  /// Empty if the user cannot join.
  std::optional<Index> index_in(const Node& user, const Node& product) const {
    if (user.parent != product.parent || is_claimed_[user.id] || has_gathered_[user.id]) return std::nullopt;
    const Index* index = nullptr;
    for (const Node* operand : user.operands) {
      const auto found = indices_.find(operand);
      if (found == indices_.end()) continue;
      if (index != nullptr && *index != found->second) return std::nullopt;
      index = &found->second;
    }
    if (is_pointwise(user.prim)) return *index;
    if (user.prim != Prim::Attend) return permuted_index(user, *index);
    const bool fits = !indices_.contains(user.operands[1]) && user.element == product.element &&
                      *index == indices_.at(&product) && is_matrix_product(product);
    return fits ? std::optional(*index) : std::nullopt;
  }

  static bool is_matrix_product(const Node& product) {
    const auto& [space, free, maps] = product.as<primitives::payload::Contraction>();
    return free == product.rank() && std::ssize(space) == free + 1 && !uses_dimension(maps[0], free - 1) &&
           !uses_dimension(maps[1], free - 2);
  }

  const std::vector<const Node*>& order_;
  /// By position.
  std::vector<std::vector<int>> users_;
  std::vector<bool> is_claimed_;
  /// Work on the rows that a sweep gathers is left to one nest, which loads each of them once.
  std::vector<bool> has_gathered_;
  std::map<const Node*, Index> indices_;
};

}  // namespace

std::map<int, Chain> find_chains(const std::vector<const Node*>& order, size_t node_count) {
  Finder finder(order, node_count);
  std::map<int, Chain> chains;
  // Backwards, so that of two products that meet, the later takes in the other's stored result.
  for (const Node* node : std::views::reverse(order)) {
    if (node->prim != Prim::Contract) continue;
    Chain chain = finder.follow(*node);
    chains.emplace(chain.stage->id, std::move(chain));
  }
  return chains;
}

}  // namespace rushlight::schedule
