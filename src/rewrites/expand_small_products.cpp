#include "rewrites/expand_small_products.h"

#include <numeric>

#include "rewrites/insert.h"

namespace rushlight::primitives {
namespace {

/// With two loads for each, so many multiplications take about as long as a launch.
constexpr int64_t kMostProducts = int64_t{1} << 22;
/// With no more terms than this, the time goes in storing the sums.
constexpr int64_t kFewTerms = 8;

bool is_small(const payload::Contraction& sum) {
  return count_hint(sum.space) <= kMostProducts ||
         count_hint({sum.space.begin() + sum.free, sum.space.end()}) <= kFewTerms;
}

Node* expand(Builder& b, const Node& contraction) {
  const auto& [space, free, maps] = contraction.as<payload::Contraction>();
  std::vector<int> terms(space.size() - free);
  std::iota(terms.begin(), terms.end(), free);
  Node* products =
      b.mul(b.view(contraction.operands[0], space, maps[0]), b.view(contraction.operands[1], space, maps[1]));
  Node* sums = b.reduce(Prim::Add, products, std::move(terms));
  return sums->shape == contraction.shape ? sums : b.reshape(sums, contraction.shape);
}

}  // namespace

void expand_small_products(Program& program) {
  Nodes nodes;
  walk(program.main, [&](Node& node) { nodes.push_back(&node); });
  std::unordered_map<const Node*, Node*> expanded;
  for (Node* node : nodes) {
    for (Node*& operand : node->operands) {
      if (const auto found = expanded.find(operand); found != expanded.end()) operand = found->second;
    }
    if (node->prim == Prim::Contract && is_small(node->as<payload::Contraction>()))
      insert_before(program, *node, [&](Builder& b) { expanded[node] = expand(b, *node); });
  }
  if (!expanded.empty()) remove_dead_code(program);
}

}  // namespace rushlight::primitives
