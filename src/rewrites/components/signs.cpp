#include "rewrites/components/signs.h"

#include <ranges>

namespace rushlight::primitives::components {
namespace {

bool reads_sign(const Node& node, size_t i) {
  return node.prim == Prim::Atan2 || (node.prim == Prim::Pow && i == 0) ||
         ((node.prim == Prim::Div || node.prim == Prim::CopySign) && i == 1);
}

/// Whether the signs of its zeros may depend on those of its operands.
bool passes_signs(const Node& node) {
  const auto is_not_zero = [](const Node* operand) {
    return operand->is_constant() && to_real(operand->hint) != 0;
  };
  switch (node.prim) {
    case Prim::Add:
    case Prim::Sub:
      return std::ranges::none_of(node.operands, is_not_zero);
    case Prim::Mul:
      return node.operands[0] != node.operands[1];
    case Prim::Abs:
    case Prim::Exp:
    case Prim::Cos:
    case Prim::Reduce:
    case Prim::Contract:
    case Prim::Scatter:
      return false;
    default:
      return is_float(node.element);
  }
}

}  // namespace

std::vector<bool> find_signed_zeros(const Program& program) {
  std::vector<const Node*> order;
  walk(program.main, [&](const Node& node) { order.push_back(&node); });
  std::vector<bool> matters(program.nodes.size());
  for (const Node* node : std::views::reverse(order)) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (reads_sign(*node, i) || (matters[node->id] && passes_signs(*node)))
        matters[node->operands[i]->id] = true;
    }
  }
  return matters;
}

}  // namespace rushlight::primitives::components
