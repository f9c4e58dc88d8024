#include "autodiff/batching.h"

#include <map>

#include "autodiff/custom.h"

namespace rushlight::autodiff {

using primitives::IndexMap;

Shape Batch::stacked_shape(Shape shape) const {
  shape.insert(shape.begin(), size_);
  return shape;
}

Node* Batch::unit_vector(const Node* like) {
  const Shape shape = stacked_shape(like->shape);
  Node* place = b_.integer(0);
  for (int d = 1; d < std::ssize(shape); ++d)
    place = b_.add(b_.mul(place, shape[d]), b_.spread(b_.iota(shape[d]), shape, {d}));
  return row(b_.cast(b_.eq(b_.spread(b_.iota(size_), shape, {0}), place), like->element));
}

Node* Batch::stack(Node* node) {
  if (!varies(node)) return b_.broadcast(node, stacked_shape(node->shape));
  if (Node* known = known_stack(node)) return known;
  if (depth_ == kDeepest) stack_ancestors(node);
  ++depth_;
  Node* stacked = stack_varying(node);
  --depth_;
  return stacks_[node] = stacked;
}

Node* Batch::known_stack(const Node* node) const {
  const auto known = stacks_.find(node);
  return known != stacks_.end() && b_.visible(known->second) ? known->second : nullptr;
}

/// Oldest first, so that each finds its operands done.
void Batch::stack_ancestors(Node* node) {
  std::map<int, Node*> found;
  for (Nodes pending = {node}; !pending.empty();) {
    Node* next = pending.back();
    pending.pop_back();
    if (!varies(next) || known_stack(next) != nullptr || !found.emplace(next->id, next).second) continue;
    pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    if (next->is_tracked()) pending.push_back(next->plain);
  }
  found.erase(node->id);
  ++depth_;
  for (const auto& [id, ancestor] : found) stack(ancestor);
  --depth_;
}

Node* Batch::stack_as(Node* operand, const Shape& shape) {
  if (operand->rank() > 0) return stack(operand);
  return varies(operand) ? b_.spread(stack(operand), stacked_shape(shape), {0}) : operand;
}

IndexMap Batch::stack_map(const IndexMap& map, int rank) {
  IndexMap stacked = {b_.identity_map(rank + 1)[0]};
  for (const primitives::IndexRow& row : map) {
    Nodes& steps = stacked.emplace_back(row).steps;
    steps.insert(steps.begin(), b_.integer(0));
  }
  return stacked;
}

Nodes Batch::stack_indices(std::span<Node* const> indices, const Shape& shape, bool with_row) {
  Nodes stacked;
  if (with_row) stacked.push_back(b_.spread(b_.iota(size_), stacked_shape(shape), {0}));
  for (Node* index : indices) stacked.push_back(stack_as(index, shape));
  return stacked;
}

Node* Batch::stack_product(const Node* node) {
  payload::Contraction sum = node->as<payload::Contraction>();
  Nodes operands = node->operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    sum.maps[i] = stack_map(sum.maps[i], static_cast<int>(sum.space.size()));
    if (varies(operands[i])) {
      operands[i] = stack(operands[i]);
    } else {
      sum.maps[i].erase(sum.maps[i].begin());
    }
  }
  sum.space = stacked_shape(sum.space);
  ++sum.free;
  return b_.contract(operands[0], operands[1], stacked_shape(node->shape), std::move(sum));
}

Node* Batch::stack_varying(Node* node) {
  const Nodes& in = node->operands;
  if (is_procedure(node->prim) || node->prim == Prim::Inverse || node->prim == Prim::LogDeterminant)
    return b_.copy(*node, [&](Node* operand) { return stack(operand); });
  Nodes stacked;
  switch (node->prim) {
    case Prim::Row: {
      if (node->as<payload::Row>().batch == number_) return in[0];
      throw primitives::Unsupported("two batches are left out of order");
    }
    case Prim::Track: {
      for (Node* other : std::span(in).subspan(1)) stacked.push_back(varies(other) ? stack(other) : other);
      Node* made = b_.track(stack(in[0]), stacked);
      made->plain = stack(node->plain);
      made->payload = payload::Track{node->as<payload::Track>().kinked, stacked_custom(node, number_, size_)};
      made->batches = node->batches & ~(uint64_t{1} << number_);
      return made;
    }
    case Prim::Cast:
      return b_.cast(stack(in[0]), node->element);
    case Prim::View:
      if (const primitives::Summary* summary = summary_of(*node))
        return b_.summarize(stack(in[0]), {summary->part, stack(summary->value), summary->place});
      return b_.view(stack(in[0]), stacked_shape(node->shape), stack_map(map_of(*node), node->rank()));
    case Prim::Reshape:
      return b_.reshape(stack(in[0]), stacked_shape(node->shape));
    case Prim::Gather:
      return b_.gather(varies(in[0]) ? stack(in[0]) : in[0], stacked_shape(node->shape),
                       stack_indices(std::span(in).subspan(1), node->shape, varies(in[0])));
    case Prim::Scatter:
      return b_.scatter(node->as<payload::Scatter>().combine, stack(in[0]), stack(in[1]),
                        stack_indices(std::span(in).subspan(2), in[1]->shape, true));
    case Prim::Concat:
      for (Node* piece : in) stacked.push_back(stack(piece));
      return b_.concat(stacked, node->as<payload::Concat>().axis + 1);
    case Prim::Update:
      return b_.update(stack(in[0]), stack(in[1]), stack_map(map_of(*node), in[1]->rank()));
    case Prim::Reduce:
    case Prim::Scan: {
      auto [combine, axes] = node->as<payload::Fold>();
      for (int& axis : axes) ++axis;
      return node->prim == Prim::Reduce ? b_.reduce(combine, stack(in[0]), axes)
                                        : b_.scan(combine, stack(in[0]), axes[0]);
    }
    case Prim::Contract:
      return stack_product(node);
    case Prim::Attend:
      return b_.attend(stack(in[0]), stack(in[1]), node->as<payload::Attention>());
    default:
      for (Node* operand : in) stacked.push_back(stack_as(operand, node->shape));
      return b_.broadcast(b_.apply(node->prim, stacked), stacked_shape(node->shape));
  }
}

Node* Batch::total(Node* node) {
  if (!varies(node)) return b_.mul(node, b_.cast(size_, node->element));
  if (const auto known = totals_.find(node); known != totals_.end()) return known->second;
  if (depth_ == kDeepest) return totals_[node] = b_.reduce(Prim::Add, stack(node), {0});
  ++depth_;
  Node* sum = total_of_varying(node);
  --depth_;
  return totals_[node] = sum;
}

/// The factors that are the same for every row come out of the sum.
Node* Batch::total_of_product(Node* node) {
  constexpr size_t kMostFactors = 8;
  Node* fixed = b_.like(node, 1);
  Nodes varying;
  for (Nodes factors = {node}; !factors.empty();) {
    Node* factor = factors.back();
    factors.pop_back();
    const auto is_fixed = [&](const Node* one) { return !varies(one); };
    // A product of two that vary is taken apart only at the top, since others may need it whole.
    const bool splits = factor == node || std::ranges::any_of(factor->operands, is_fixed);
    if (is_fixed(factor)) {
      fixed = b_.mul(fixed, factor);
    } else if (factor->prim == Prim::Neg) {
      fixed = b_.apply(Prim::Neg, {fixed});
      factors.push_back(factor->operands[0]);
    } else if (factor->prim == Prim::Mul && splits && factors.size() < kMostFactors) {
      factors.insert(factors.end(), factor->operands.begin(), factor->operands.end());
    } else if (factor->prim == Prim::Add && factor->operands[0] == factor->operands[1]) {
      fixed = b_.add(fixed, fixed);
      factors.push_back(factor->operands[0]);
    } else {
      varying.push_back(factor);
    }
  }
  Node* sum = varying.size() == 1 ? total(varying[0])
                                  : b_.reduce(Prim::Add, stack(b_.mul(varying[0], varying[1])), {0});
  return b_.broadcast(b_.mul(sum, fixed), node->shape);
}

Node* Batch::total_of_varying(Node* node) {
  const Nodes& in = node->operands;
  const auto varying = [&](size_t first) {
    return std::count_if(in.begin() + static_cast<ptrdiff_t>(first), in.end(),
                         [&](const Node* one) { return varies(one); });
  };
  const auto of_floats = [&](Node* operand) { return is_float(operand->element) ? total(operand) : operand; };
  switch (node->prim) {
    case Prim::Mul:
      return total_of_product(node);
    case Prim::Add:
    case Prim::Sub:
    case Prim::Neg:
    case Prim::View:
    case Prim::Reshape:
    case Prim::Concat:
    case Prim::Update:
      return b_.copy(*node, of_floats);
    case Prim::Reduce:
    case Prim::Scan:
      if (node->as<payload::Fold>().combine == Prim::Add) return b_.copy(*node, of_floats);
      break;
    case Prim::Cast:
    case Prim::Gather:
      if (is_float(in[0]->element) && varying(1) == 0) return b_.copy(*node, of_floats);
      break;
    case Prim::Scatter: {
      const Prim combine = node->as<payload::Scatter>().combine;
      if ((combine == Prim::Add || combine == Prim::Update) && varying(2) == 0)
        return b_.copy(*node, of_floats);
      break;
    }
    case Prim::Where:
      if (!varies(in[0])) return b_.copy(*node, of_floats);
      break;
    case Prim::Div:
    case Prim::Contract:
      if (varying(0) == 1 && (node->prim == Prim::Contract || varies(in[0])))
        return b_.copy(*node, [&](Node* operand) { return varies(operand) ? total(operand) : operand; });
      break;
    default:
      break;
  }
  return b_.reduce(Prim::Add, stack(node), {0});
}

}  // namespace rushlight::autodiff
