#include "rewrites/components/finite.h"

#include <ranges>

#include "rewrites/components/algebra.h"
#include "rewrites/components/space.h"

namespace rushlight::primitives::components {
namespace {

/// Whether some element of the node is not finite if one of operand `i` is not.
bool passes_on(const Node& node, size_t i) {
  const Node& operand = *node.operands[i];
  if (!is_float(node.element) || !is_float(operand.element)) return false;
  switch (node.prim) {
    case Prim::Add:
    case Prim::Sub:
    case Prim::Mul:
    case Prim::MulAdd:
    case Prim::Neg:
    case Prim::Cast:
    case Prim::Reshape:
    case Prim::Concat:
      return true;
    case Prim::Div:
      return i == 0;
    case Prim::View:
      return covering_dimensions(map_of(node), node.shape, operand.shape).has_value();
    case Prim::Reduce:
      return node.as<payload::Fold>().combine == Prim::Add;
    case Prim::Scatter:
      return node.as<payload::Scatter>().combine == Prim::Add;
    case Prim::Contract: {
      const auto& sum = node.as<payload::Contraction>();
      return covering_dimensions(sum.maps[i], sum.space, operand.shape).has_value();
    }
    default:
      return false;
  }
}

/// Whether it is finite if its operands are, unless it overflows, which a float16 does too soon to count on.
bool keeps_finite(const Node& node) {
  if (node.operands.empty() || node.prim == Prim::Div || node.element == Element::Float16) return false;
  return passes_on(node, 0) || (node.prim == Prim::Gather && node.operands[0]->prim != Prim::View);
}

/// By id.
std::map<int, Node*> witnesses_of(const Reliance& reliance, std::span<Node* const> stretch,
                                  const std::vector<bool>& live) {
  std::unordered_map<const Node*, Node*> smallest;
  const auto witness = [&](Node* node) { return smallest.try_emplace(node, node).first->second; };
  for (Node* node : std::views::reverse(stretch)) {
    for (size_t i = 0; live[node->id] && i < node->operands.size(); ++i) {
      Node* operand = node->operands[i];
      if (passes_on(*node, i) && count_hint(witness(node)->shape) < count_hint(witness(operand)->shape))
        smallest[operand] = witness(node);
    }
  }
  // Slices that make up most of a tensor are tested as one.
  std::unordered_map<const Node*, int64_t> sliced;
  for (const Node* node : reliance.values) {
    if (node->prim == Prim::View) sliced[node->operands[0]] += count_hint(node->shape);
  }
  const auto is_slice = [&](const Node& node) {
    return node.prim == Prim::View && 2 * sliced[node.operands[0]] > count_hint(node.operands[0]->shape);
  };
  std::map<int, Node*> witnesses;
  std::unordered_set<const Node*> seen;
  for (Nodes waiting = reliance.values; !waiting.empty();) {
    Node* node = waiting.back();
    waiting.pop_back();
    if (!is_float(node->element) || !seen.insert(node).second) continue;
    // What nothing else needs is not computed for this alone.
    if (!live[node->id] && (keeps_finite(*node) || is_slice(*node))) {
      waiting.insert(waiting.end(), node->operands.begin(), node->operands.end());
    } else {
      witnesses[witness(node)->id] = witness(node);
    }
  }
  return witnesses;
}

/// A view, without the dimensions that it is stretched over.
Node* without_repeats(Builder& b, Node* x) {
  if (x->prim != Prim::View) return x;
  Shape shape = x->shape;
  IndexMap map = map_of(*x);
  for (int k = x->rank(); k-- > 0;) {
    if (uses_dimension(map, k)) continue;
    shape.erase(shape.begin() + k);
    for (IndexRow& row : map) row.steps.erase(row.steps.begin() + k);
  }
  return b.view(x->operands[0], std::move(shape), std::move(map));
}

/// Zero times a value is zero only if that is finite.
Node* are_finite(Builder& b, const std::map<int, Node*>& values) {
  std::array<std::map<Shape, Node*, ByIds>, std::size(kElements)> totals;
  for (const auto& [id, given] : values) {
    Node* value = without_repeats(b, given);
    Node*& total = totals[static_cast<int>(value->element)][value->shape];
    Node* zero = b.like(value, 0);
    total = total == nullptr ? b.mul(value, zero) : b.apply(Prim::MulAdd, {value, zero, total});
  }
  Node* holds = b.boolean(true);
  for (const auto& by_shape : totals) {
    for (const auto& [shape, total] : by_shape)
      holds = b.both(holds, b.eq(b.reduce_all(Prim::Add, total), b.like(total, 0)));
  }
  return holds;
}

}  // namespace

std::vector<bool> find_live(const Program& program) {
  std::vector<const Node*> order;
  walk(program.main, [&](const Node& node) { order.push_back(&node); });
  std::vector<bool> live(program.nodes.size());
  for (const Node* node : std::views::reverse(order)) {
    if (info(node->prim).family >= Family::Control) live[node->id] = true;
    for (const Node* operand : node->operands) live[operand->id] = live[operand->id] || live[node->id];
  }
  return live;
}

void check_finite(Program& program, const std::vector<Reliance>& reliances, int site) {
  for (const Reliance& reliance : reliances) {
    const Nodes& nodes = reliance.body->nodes;
    const auto end = std::ranges::find(nodes, reliance.end) - nodes.begin();
    const std::map<int, Node*> witnesses =
        witnesses_of(reliance, std::span(nodes).first(end), find_live(program));
    // A builder adds to the main body.
    Nodes made;
    std::swap(made, program.main.nodes);
    Builder b(program);
    if (Node* holds = are_finite(b, witnesses); !holds->equals(1)) {
      b.append(b.make({.prim = Prim::Check,
                       .element = Element::Bool,
                       .operands = {holds},
                       .payload = payload::Failure{Status::RarePath, site}}));
    }
    std::swap(made, program.main.nodes);
    for (Node* node : made) node->parent = reliance.body;
    reliance.body->nodes.insert(nodes.begin() + end, made.begin(), made.end());
  }
}

}  // namespace rushlight::primitives::components
