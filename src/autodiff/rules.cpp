#include "autodiff/rules.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "autodiff/contractions.h"
#include "autodiff/procedures.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;
using primitives::IndexRow;
using primitives::require;

constexpr const char* kNoRule = "its derivative is not decomposed";

const payload::Fold& fold_of(const Node* node) { return node->as<payload::Fold>(); }
bool is_extreme(const Node* node) {
  return fold_of(node).combine == Prim::Max || fold_of(node).combine == Prim::Min;
}

/// Whether it is a scalar whose reciprocal is known to be a normal float32.
bool has_safe_reciprocal(const Node* x) {
  if (x->rank() == 0 && x->prim == Prim::Cast) return !is_float(x->operands[0]->element);
  const double size = x->is_constant() ? std::abs(primitives::to_real(x->hint)) : 0;
  return size > 1e-30 && size < 1e30;
}

bool is_linear(const payload::Scatter& scatter) {
  return scatter.combine == Prim::Add || scatter.combine == Prim::Update;
}

/// Whether two indices may name one element, as when windows overlap.
bool may_repeat(Builder& b, const IndexMap& map, const Shape& shape) {
  for (const IndexRow& row : map) {
    std::vector<size_t> moving;
    for (size_t k = 0; k < shape.size(); ++k) {
      if (!row.steps[k]->equals(0)) moving.push_back(k);
    }
    if (moving.size() < 2) continue;
    const auto length_of = [&](size_t k) {
      return row.steps[k]->hint < 0 ? b.sub(b.integer(0), row.steps[k]) : row.steps[k];
    };
    std::ranges::sort(moving, {}, [&](size_t k) { return length_of(k)->hint; });
    Node* reach = b.integer(1);
    for (size_t k : moving) {
      Node* clears = b.le(reach, length_of(k));
      if (!clears->invariant || !b.decide(clears)) return true;
      reach = b.add(reach, b.mul(length_of(k), b.sub(shape[k], b.integer(1))));
    }
  }
  return false;
}

Nodes indices_of(Builder& b, const IndexMap& map, const Shape& shape) {
  Nodes indices;
  for (const IndexRow& row : map) {
    Node*& index = indices.emplace_back(row.offset);
    for (int k = 0; k < std::ssize(shape); ++k) {
      if (row.steps[k]->equals(0)) continue;
      Node* term = row.steps[k]->equals(1) ? b.places(shape, k) : b.mul(b.places(shape, k), row.steps[k]);
      index = index->equals(0) ? term : b.add(index, term);
    }
  }
  return indices;
}

Node* sign(Builder& b, Node* x) {
  return b.sub(b.cast(b.lt(b.like(x, 0), x), x->element), b.cast(b.lt(x, b.like(x, 0)), x->element));
}

}  // namespace

Node* add_changes(Builder& b, Node* x, Node* y) { return x == nullptr ? y : y == nullptr ? x : b.add(x, y); }

// clang-format off
Node* Rules::slope_of_unary(Prim prim, Node* x, Node* y) {
  Builder& b = b_;
  Node* one = b.like(x, 1);
  const auto inverse_root = [&](Node* of) { return b.div(one, b.apply(Prim::Sqrt, {of})); };
  switch (prim) {
    case Prim::Abs: return sign(b, x);
    case Prim::Sqrt: return b.div(b.like(x, 0.5), y);
    case Prim::Exp: return y;
    case Prim::Expm1: return b.add(y, one);
    case Prim::Log1p: return b.div(one, b.add(x, one));
    case Prim::RoughErf:
    case Prim::Erf: return b.mul(b.apply(Prim::Exp, {b.apply(Prim::Neg, {b.mul(x, x)})}), b.like(x, 2 * std::numbers::inv_sqrtpi));
    case Prim::Sin: return b.apply(Prim::Cos, {x});
    case Prim::Cos: return b.apply(Prim::Neg, {b.apply(Prim::Sin, {x})});
    case Prim::Tan: return b.add(one, b.mul(y, y));
    case Prim::Asin: return inverse_root(b.sub(one, b.mul(x, x)));
    case Prim::Acos: return b.apply(Prim::Neg, {inverse_root(b.sub(one, b.mul(x, x)))});
    case Prim::Atan: return b.div(one, b.add(one, b.mul(x, x)));
    case Prim::Sinh: return b.apply(Prim::Cosh, {x});
    case Prim::Cosh: return b.apply(Prim::Sinh, {x});
    case Prim::Tanh: return b.sub(one, b.mul(y, y));
    case Prim::Logistic: return b.mul(y, b.sub(one, y));
    case Prim::Softplus: return b.apply(Prim::Logistic, {x});
    default: throw primitives::Unsupported(kNoRule);
  }
}
// clang-format on

Node* Rules::scale(Node* node, size_t i, Node* change) {
  Builder& b = b_;
  Node* x = value(node->operands.front());
  Node* other = value(node->operands.back());
  Node* y = value(node);
  Node* zero = b.like(change, 0);
  const auto minus = [&](Node* of) { return b.apply(Prim::Neg, {of}); };
  switch (node->prim) {
    case Prim::Floor:
    case Prim::Ceil:
    case Prim::Trunc:
    case Prim::Round:
      return nullptr;
    case Prim::Add:
      return change;
    case Prim::Sub:
    case Prim::Neg:
      return i + 1 == node->operands.size() ? minus(change) : change;
    case Prim::Where:
      return i == 1 ? b.where(x, change, zero) : b.where(x, zero, change);
    case Prim::Mul:
      return b.mul(change, i == 0 ? other : x);
    case Prim::Div:
      if (i == 1) return b.mul(change, b.div(minus(y), other));
      return has_safe_reciprocal(other) ? b.mul(change, b.div(b.like(x, 1), other)) : b.div(change, other);
    // These divide, as eager does: the reciprocal of a tiny number overflows where the quotient may not.
    case Prim::Log:
      return b.div(change, x);
    case Prim::Log2:
      return b.div(change, b.mul(x, b.like(x, std::numbers::ln2)));
    case Prim::Log10:
      return b.div(change, b.mul(x, b.like(x, std::numbers::ln10)));
    case Prim::Max:
    case Prim::Min: {
      Node* loses = (i == 0) == (node->prim == Prim::Max) ? b.lt(x, other) : b.lt(other, x);
      return b.where(loses, zero, b.mul(change, b.where(b.eq(x, other), b.like(x, 0.5), b.like(x, 1))));
    }
    case Prim::CopySign:
      return i == 0 ? b.mul(change, b.mul(sign(b, x), sign(b, y))) : nullptr;
    case Prim::Pow: {
      if (i == 1) {
        Node* is_flat = b.both(b.eq(x, zero), b.le(zero, other));
        return b.mul(change, b.mul(y, b.apply(Prim::Log, {b.where(is_flat, b.like(x, 1), x)})));
      }
      Node* lower = b.apply(Prim::Pow, {x, b.sub(other, b.like(x, 1))});
      return b.where(b.eq(other, zero), zero, b.mul(change, b.mul(other, lower)));
    }
    case Prim::Atan2: {
      Node* radius = b.add(b.mul(x, x), b.mul(other, other));
      Node* is_origin = b.eq(radius, zero);
      Node* inverse = b.where(is_origin, zero, b.div(b.like(x, 1), b.where(is_origin, b.like(x, 1), radius)));
      return b.mul(b.mul(change, i == 0 ? other : minus(x)), inverse);
    }
    default:
      return b.mul(change, slope_of_unary(node->prim, x, y));
  }
}

Node* Rules::stretch_back(const Node* reduction, Node* folded) {
  std::vector<int> kept;
  for (int d = 0; d < reduction->operands[0]->rank(); ++d) {
    if (!std::ranges::binary_search(fold_of(reduction).axes, d)) kept.push_back(d);
  }
  return b_.spread(folded, reduction->operands[0]->shape, kept);
}

Node* Rules::shares_in_extreme(Node* node) {
  Node* x = plain_of(node->operands[0]);
  Node* wins = b_.cast(b_.either(b_.eq(x, stretch_back(node, node->plain)), b_.ne(x, x)), x->element);
  return b_.div(wins, stretch_back(node, b_.reduce(Prim::Add, wins, fold_of(node).axes)));
}

Nodes Rules::values(Nodes nodes) const {
  for (Node*& node : nodes) node = value(node);
  return nodes;
}

Node* Rules::push(Node* node, const Nodes& tangents) {
  const Nodes& in = node->operands;
  if (node->prim == Prim::Track) return tangents[0];
  if (std::ranges::count(tangents, nullptr) == std::ssize(tangents)) return nullptr;
  if (node->prim == Prim::Cast) return b_.cast(tangents[0], node->element);
  if (node->prim == Prim::Mul && in[0] == in[1])
    return b_.mul(tangents[0], b_.add(value(in[0]), value(in[0])));
  if (is_pointwise(node->prim) && node->prim != Prim::Where) {
    Node* sum = nullptr;
    for (size_t i = 0; i < in.size(); ++i) {
      if (tangents[i] != nullptr) sum = add_changes(b_, sum, scale(node, i, tangents[i]));
    }
    return sum != nullptr ? b_.broadcast(sum, node->shape) : nullptr;
  }
  if (const auto* sum = node->find<payload::Contraction>()) {
    const auto product = [&](Node* left, Node* right) {
      return left != nullptr && right != nullptr ? b_.contract(left, right, node->shape, *sum) : nullptr;
    };
    return add_changes(b_, product(tangents[0], value(in[1])), product(value(in[0]), tangents[1]));
  }
  if (node->prim == Prim::Inverse)
    return b_.apply(Prim::Neg, {b_.matmul(b_.matmul(value(node), tangents[0]), value(node))});
  if (node->prim == Prim::LogDeterminant) {
    Node* terms = b_.mul(tangents[0], b_.transpose(b_.inverse(value(in[0]))));
    return b_.reduce(Prim::Add, terms, {node->rank(), node->rank() + 1});
  }
  if (is_procedure(node->prim)) {
    Nodes changes = tangents;
    for (size_t i = 0; i < in.size(); ++i) {
      if (changes[i] == nullptr) changes[i] = b_.zeros_like(in[i]);
    }
    return push_procedure(b_, node->prim, values(in), value(node), changes);
  }
  require(node->prim != Prim::Attend, kNoRule);
  require(node->prim != Prim::Scatter || is_linear(node->as<payload::Scatter>()), kNoRule);
  if (node->prim == Prim::Reduce && is_extreme(node))
    return b_.reduce(Prim::Add, b_.mul(tangents[0], shares_in_extreme(node)), fold_of(node).axes);
  require(node->find<payload::Fold>() == nullptr || fold_of(node).combine != Prim::Mul, kNoRule);
  if (summary_of(*node) != nullptr) return tangents[0];
  // The rest are linear in their floats.
  size_t next = 0;
  return b_.copy(*node, [&](Node* operand) {
    Node* tangent = tangents[next++];
    return tangent != nullptr ? tangent : is_float(operand->element) ? b_.zeros_like(operand) : operand;
  });
}

Node* Rules::pull_view(const Node* node, Node* cotangent) {
  const Node* source = node->operands[0];
  // What the view stretches over is summed.
  std::vector<int> stretched;
  IndexMap map = map_of(*node);
  for (int k = node->rank(); k-- > 0;) {
    if (uses_dimension(map, k)) continue;
    stretched.insert(stretched.begin(), k);
    for (IndexRow& row : map) row.steps.erase(row.steps.begin() + k);
  }
  Node* part = stretched.empty() ? cotangent : b_.reduce(Prim::Add, cotangent, stretched);
  if (b_.product(part->shape) == b_.product(source->shape) &&
      b_.splitting_map(source->shape, part->shape) == map)
    return b_.reshape(part, source->shape);
  if (may_repeat(b_, map, part->shape))
    return b_.scatter(Prim::Add, b_.zeros_like(source), part, indices_of(b_, map, part->shape));
  // Where it only permutes and selects, a mask fuses better than an update.
  std::vector<int> axes(part->rank(), -1);
  Node* selected = b_.boolean(true);
  for (int d = 0; d < source->rank(); ++d) {
    const Nodes& steps = map[d].steps;
    const auto moves = [](const Node* step) { return !step->equals(0); };
    const auto k = std::ranges::find_if(steps, moves) - steps.begin();
    if (k == part->rank()) {
      if (source->shape[d]->equals(1)) continue;
      selected =
          b_.both(selected, b_.eq(b_.spread(b_.iota(source->shape[d]), source->shape, {d}), map[d].offset));
    } else if (map[d] == b_.identity_map(part->rank())[k] && part->shape[k] == source->shape[d] &&
               axes[k] < 0) {
      axes[k] = d;
    } else {
      return b_.update(b_.zeros_like(source), part, map);
    }
  }
  return b_.where(selected, b_.spread(part, source->shape, axes), b_.like(part, 0));
}

Node* Rules::pull(Node* node, size_t i, Node* cotangent) {
  Builder& b = b_;
  const Nodes& in = node->operands;
  switch (node->prim) {
    case Prim::Track:
      if (i > 0) return nullptr;
      return node->as<payload::Track>().kinked && keeps_graph_ ? b.track(cotangent, {node}) : cotangent;
    case Prim::Cast:
      return b.cast(cotangent, in[0]->element);
    case Prim::View:
      return pull_view(node, cotangent);
    case Prim::Reshape:
      return b.reshape(cotangent, in[0]->shape);
    case Prim::Gather:
      return b.scatter(Prim::Add, b.zeros_like(in[0]), cotangent, {in.begin() + 1, in.end()});
    case Prim::Scatter: {
      require(is_linear(node->as<payload::Scatter>()), kNoRule);
      const Nodes indices(in.begin() + 2, in.end());
      if (i == 1) return b.gather(cotangent, in[1]->shape, indices);
      return node->as<payload::Scatter>().combine == Prim::Add
                 ? cotangent
                 : b.scatter(Prim::Update, cotangent, b.zeros_like(in[1]), indices);
    }
    case Prim::Concat: {
      IndexMap map = b.identity_map(node->rank());
      const int axis = node->as<payload::Concat>().axis;
      Node*& start = map[axis].offset;
      for (size_t piece = 0; piece < i; ++piece) start = b.add(start, in[piece]->shape[axis]);
      return b.view(cotangent, in[i]->shape, map);
    }
    case Prim::Update:
      return i == 0 ? b.update(cotangent, b.zeros_like(in[1]), map_of(*node))
                    : b.view(cotangent, in[1]->shape, map_of(*node));
    case Prim::Reduce:
      require(fold_of(node).combine != Prim::Mul, kNoRule);
      return is_extreme(node) ? b.mul(stretch_back(node, cotangent), shares_in_extreme(node))
                              : stretch_back(node, cotangent);
    case Prim::Scan: {
      require(fold_of(node).combine == Prim::Add, kNoRule);
      const int axis = fold_of(node).axes[0];
      return b.flip(b.scan(Prim::Add, b.flip(cotangent, axis), axis), axis);
    }
    case Prim::Contract:
      return pull_contraction(b, *node, i, cotangent, value(in[1 - i]));
    case Prim::Inverse: {
      Node* turned = b.transpose(value(node));
      return b.apply(Prim::Neg, {b.matmul(b.matmul(turned, cotangent), turned)});
    }
    case Prim::LogDeterminant: {
      std::vector<int> batch(node->rank());
      std::iota(batch.begin(), batch.end(), 0);
      return b.mul(b.spread(cotangent, in[0]->shape, batch), b.transpose(b.inverse(value(in[0]))));
    }
    default:
      break;
  }
  if (is_procedure(node->prim)) return pull_procedure(b, node->prim, values(in), value(node), i, cotangent);
  require(is_pointwise(node->prim), kNoRule);
  if (node->prim == Prim::Div && i == 1 && in[1]->rank() == 0) {
    // The sum is divided, and not each of its terms.
    Node* sum = b.reduce_all(Prim::Add, b.mul(cotangent, value(node)));
    return b.div(b.apply(Prim::Neg, {sum}), value(in[1]));
  }
  Node* change = scale(node, i, cotangent);
  return change != nullptr && in[i]->rank() == 0 ? b.reduce_all(Prim::Add, change) : change;
}

}  // namespace rushlight::autodiff
