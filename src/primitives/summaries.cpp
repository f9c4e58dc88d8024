#include "primitives/summaries.h"

namespace rushlight::primitives {
namespace {

using Part = Summary::Part;

/// A search for terms looks at no more nodes than this.
constexpr int kMostVisits = 4096;

const Summary* summary_of(const Node* node, Part part) {
  const Summary* summary = primitives::summary_of(*node);
  return summary != nullptr && summary->part == part ? summary : nullptr;
}

/// A node, as a view of one that may have a summary.
struct Viewed {
  Viewed(Builder& b, Node* node) : source(node) {
    const bool is_view = node->prim == Prim::View && primitives::summary_of(*node) == nullptr;
    if (is_view) source = node->operands[0];
    if (primitives::summary_of(*source) != nullptr)
      map = is_view ? map_of(*node) : b.identity_map(node->rank());
  }

  Node* source;
  IndexMap map;
};

bool is_fixed(const IndexRow& row) {
  return row.offset->is_constant() &&
         std::ranges::all_of(row.steps, [](const Node* step) { return step->equals(0); });
}

/// One of the tensors that add up to a view of `total`.
struct Term {
  Node* total = nullptr;
  IndexMap map;
  Node* count = nullptr;
  int64_t number = 0;

  bool is_beside(const Term& other) const { return total == other.total && map == other.map; }
};

std::optional<Term> term_of(Builder& b, Node* node) {
  const auto [source, map] = Viewed(b, node);
  if (const Summary* total = summary_of(source, Part::Total))
    return Term{total->value, map, &b.program().nodes[total->place[1]], total->place[0]};
  const Summary* sum = summary_of(source, Part::Sum);
  if (sum == nullptr || !is_fixed(map.back())) return std::nullopt;
  return Term{sum->value, {map.begin(), map.end() - 1}, source->shape.back(), map.back().offset->hint};
}

/// Their sum in this shape, or null unless they are all the terms of one.
Node* total_of(Builder& b, const Nodes& nodes, const Shape& shape) {
  const std::optional<Term> first = term_of(b, nodes[0]);
  if (!first || first->count->hint != std::ssize(nodes)) return nullptr;
  std::set<int64_t> numbers;
  for (Node* node : nodes) {
    const std::optional<Term> term = term_of(b, node);
    if (!term || !term->is_beside(*first) || !numbers.insert(term->number).second) return nullptr;
  }
  b.fix(first->count);
  return b.view(first->total, shape, first->map);
}

/// `x`, whose sum along an axis is `total`. That has the others in order, and perhaps some of size 1.
Node* with_sum(Builder& b, Node* x, int axis, Node* total) {
  const int last = x->rank() - 1;
  Node* turned = b.move_axis(x, axis, last);
  total = b.reshape(total, {turned->shape.begin(), turned->shape.end() - 1});
  return b.move_axis(b.summarize(turned, {Part::Sum, total}), last, axis);
}

/// A tree of sums and of products with constants, in which each term of a total may stand with one weight.
class Combination {
 public:
  Combination(Builder& b, const Shape& shape) : b_(b), shape_(shape) {}

  void collect(Node* node, double weight) {
    if (++visits_ > kMostVisits || node->shape != shape_) return;
    if (const std::optional<Term> term = term_of(b_, node)) {
      if (terms_.empty()) {
        first_ = *term;
        weight_ = weight;
      }
      if (!term->is_beside(first_)) return;
      terms_.push_back(node);
      is_even_ &= weight == weight_;
      return;
    }
    const Nodes& in = node->operands;
    if (node->prim == Prim::Add || node->prim == Prim::Sub) {
      // The newest term comes first.
      collect(in[1], node->prim == Prim::Add ? weight : -weight);
      collect(in[0], weight);
    } else if (node->prim == Prim::Neg) {
      collect(in[0], -weight);
    } else if (node->prim == Prim::Mul && in[0]->is_constant()) {
      collect(in[1], weight * to_real(in[0]->hint));
    } else if ((node->prim == Prim::Mul || node->prim == Prim::Div) && in[1]->is_constant()) {
      collect(in[0], node->prim == Prim::Mul ? weight * to_real(in[1]->hint) : weight / to_real(in[1]->hint));
    } else {
      return;
    }
    if (std::ranges::any_of(in, [&](const Node* one) { return holds_term(one); })) holders_.insert(node);
  }

  /// Null unless all the terms are there.
  Node* total() const {
    Node* sum = terms_.empty() || !is_even_ || visits_ > kMostVisits ? nullptr : total_of(b_, terms_, shape_);
    return sum != nullptr ? b_.mul(sum, b_.like(sum, weight_)) : nullptr;
  }

  /// What is left of a node without them, or null.
  Node* rest_of(Node* node) const {
    if (!holds_term(node)) return node;
    if (!holders_.contains(node)) return nullptr;
    Nodes in;
    for (Node* operand : node->operands) in.push_back(rest_of(operand));
    if (node->prim == Prim::Add || node->prim == Prim::Sub) return combined(node->prim, in[0], in[1]);
    return std::ranges::count(in, nullptr) > 0 ? nullptr : b_.apply(node->prim, in);
  }

  Node* combined(Prim prim, Node* x, Node* y) const {
    if (y == nullptr) return x;
    if (x == nullptr) return prim == Prim::Add ? y : b_.apply(Prim::Neg, {y});
    return b_.apply(prim, {x, y});
  }

 private:
  bool holds_term(const Node* node) const {
    return holders_.contains(node) || std::ranges::count(terms_, node) > 0;
  }

  Builder& b_;
  const Shape& shape_;
  Nodes terms_;
  Term first_;
  double weight_ = 0;
  bool is_even_ = true;
  int visits_ = 0;
  std::set<const Node*> holders_;
};

}  // namespace

Node* view_by_summary(Builder& b, const Summary& summary, const Shape& shape, const IndexMap& map) {
  if (summary.part == Part::Diagonal && map.back() == map[map.size() - 2])
    return b.view(summary.value, shape, {map.begin(), map.end() - 1});
  if (summary.part != Part::Entry) return nullptr;
  const auto last = map.end() - std::ssize(summary.place);
  const auto is_at = [](const IndexRow& row, int64_t place) {
    return is_fixed(row) && row.offset->equals(place);
  };
  return std::equal(last, map.end(), summary.place.begin(), is_at)
             ? b.view(summary.value, shape, {map.begin(), last})
             : nullptr;
}

Node* reduce_by_summary(Builder& b, Node* x, const std::vector<int>& axes) {
  auto [source, map] = Viewed(b, x);
  const Summary* sum = summary_of(source, Part::Sum);
  if (sum == nullptr) return nullptr;
  const IndexRow last = map.back();
  map.pop_back();
  for (int axis : axes) {
    const auto ignores = [&](const IndexRow& row) { return row.steps[axis]->equals(0); };
    Node* size = x->shape[axis];
    if (last != b.identity_map(x->rank())[axis] || !std::ranges::all_of(map, ignores) || !size->invariant ||
        !b.decide(b.eq(size, source->shape.back())))
      continue;
    Shape shape = x->shape;
    shape[axis] = b.integer(1);
    return b.reduce(Prim::Add, b.view(sum->value, shape, map), axes);
  }
  return nullptr;
}

Node* add_by_summary(Builder& b, Prim prim, Node* x, Node* y) {
  Combination sum(b, y->shape);
  sum.collect(y, prim == Prim::Add ? 1 : -1);
  sum.collect(x, 1);
  Node* total = sum.total();
  if (total == nullptr) return nullptr;
  return sum.combined(Prim::Add, sum.combined(prim, sum.rest_of(x), sum.rest_of(y)), total);
}

Node* with_sum_of_pieces(Builder& b, Node* concat, const Nodes& pieces, int axis) {
  const auto is_slim = [&](const Node* piece) { return piece->shape[axis]->equals(1); };
  Node* total = std::ranges::all_of(pieces, is_slim) ? total_of(b, pieces, pieces[0]->shape) : nullptr;
  return total != nullptr ? with_sum(b, concat, axis, total) : concat;
}

Node* with_sum_of_writes(Builder& b, Node* update) {
  const IndexMap& map = map_of(*update);
  const Node* value = update->operands[1];
  const auto fixed = std::ranges::find_if(map, is_fixed);
  if (fixed == map.end() || !term_of(b, update->operands[1])) return update;
  // Each write must fill one place along that axis, with the others in order.
  const int axis = static_cast<int>(fixed - map.begin());
  Shape others = update->shape;
  others.erase(others.begin() + axis);
  IndexMap expected = b.identity_map(value->rank());
  if (value->shape != others) return update;
  expected.insert(expected.begin() + axis, *fixed);
  Nodes terms;
  std::set<Word> places;
  for (const Node* write = update; write->prim == Prim::Update; write = write->operands[0]) {
    expected[axis].offset = map_of(*write)[axis].offset;
    if (map_of(*write) != expected || !is_fixed(expected[axis]) || write->operands[1]->shape != others ||
        !places.insert(expected[axis].offset->hint).second)
      break;
    terms.push_back(write->operands[1]);
  }
  Node* size = update->shape[axis];
  Node* total = size->invariant && size->hint == std::ssize(terms) ? total_of(b, terms, others) : nullptr;
  if (total == nullptr) return update;
  b.fix(size);
  return with_sum(b, update, axis, total);
}

}  // namespace rushlight::primitives
