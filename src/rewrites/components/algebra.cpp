#include "rewrites/components/algebra.h"

#include <cmath>

#include "rewrites/components/constants.h"

namespace rushlight::primitives::components {
namespace {

bool is_number(const Node* node, double value) { return node->is_constant() && to_real(node->hint) == value; }

Node* unstretched(Node* node) {
  return node->prim == Prim::View && node->operands[0]->rank() == 0 ? node->operands[0] : node;
}

}  // namespace

Sum collected(Sum terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, {}, &Node::id);
  std::ranges::sort(terms, ByIds(), &Term::factors);
  Sum sum;
  for (Term& term : terms) {
    if (!sum.empty() && sum.back().factors == term.factors) {
      sum.back().scale += term.scale;
    } else {
      sum.push_back(std::move(term));
    }
  }
  std::erase_if(sum, [](const Term& term) { return term.scale == 0; });
  return sum;
}

Node* Algebra::apply(Prim prim, Nodes operands, Element element) {
  const Shape shape = (*std::ranges::max_element(operands, {}, &Node::rank))->shape;
  Shape narrow;
  std::vector<int> axes;
  for (int k = 0; k < std::ssize(shape); ++k) {
    const auto varies = [&](const Node* operand) {
      return operand->rank() > 0 && (operand->prim != Prim::View || uses_dimension(map_of(*operand), k));
    };
    if (std::ranges::none_of(operands, varies)) continue;
    narrow.push_back(shape[k]);
    axes.push_back(k);
  }
  if (narrow.size() < shape.size()) {
    IndexMap map(shape.size(), {b.integer(0), Nodes(narrow.size(), b.integer(0))});
    for (size_t d = 0; d < axes.size(); ++d) map[axes[d]].steps[d] = b.integer(1);
    for (Node*& operand : operands) operand = view(operand, narrow, map);
  }
  Node* made = unstretched(prim == Prim::Cast ? b.cast(operands[0], element) : b.apply(prim, operands));
  return made->rank() == 0 || narrow.size() == shape.size() ? made : b.spread(made, shape, axes);
}

Node* Algebra::multiply(Node* x, Node* y) {
  if (y->id < x->id) std::swap(x, y);
  return apply(Prim::Mul, {x, y}, x->element);
}

Node* Algebra::multiply_add(Node* x, Node* y, Node* total) {
  if (total == nullptr) return multiply(x, y);
  if (y->is_constant()) std::swap(x, y);
  if (is_number(x, 1) || is_number(x, -1))
    return apply(is_number(x, 1) ? Prim::Add : Prim::Sub, {total, y}, total->element);
  return apply(Prim::MulAdd, {x, y, total}, total->element);
}

Node* Algebra::view(Node* x, const Shape& shape, const IndexMap& map) {
  if (x->rank() == 0) return x;
  const bool moves = std::ranges::any_of(map, [](const IndexRow& row) {
    return std::ranges::any_of(row.steps, [](const Node* step) { return !step->equals(0); });
  });
  if (!moves && x->prim == Prim::Iota) return map[0].offset;
  if (moves || shape.empty()) return unstretched(b.view(x, shape, map));
  IndexMap fixed = map;
  for (IndexRow& row : fixed) row.steps.clear();
  return b.view(x, {}, std::move(fixed));
}

Value Algebra::view(const Value& x, const Shape& shape, const IndexMap& map) {
  if (x.node != nullptr) return {view(x.node, shape, map)};
  Sum terms = *x.sum;
  std::map<Node*, Node*> views;
  for (Term& term : terms) {
    for (Node*& factor : term.factors) {
      Node*& viewed = views[factor];
      if (viewed == nullptr) viewed = view(factor, shape, map);
      factor = viewed;
    }
  }
  if (std::ranges::all_of(views, [](const auto& pair) { return pair.first == pair.second; })) return x;
  return {.sum = std::make_shared<const Sum>(collected(std::move(terms)))};
}

void Algebra::take_factors(Node* x, Term& term) {
  Node* source = source_of(x);
  if (x->is_constant() && std::isfinite(to_real(x->hint))) {
    term.scale *= to_real(x->hint);
  } else if (outer_products_.contains(source)) {
    for (Node* factor : source->operands)
      take_factors(x == source ? factor : view(factor, x->shape, map_of(*x)), term);
  } else {
    // Another order of sums and products could turn an infinity into a NaN, or back.
    count_on({x});
    term.factors.push_back(x);
  }
}

Sum Algebra::terms_of(const Value& value) {
  if (value.node == nullptr) return *value.sum;
  Sum sum(1);
  take_factors(value.node, sum[0]);
  return sum;
}

Value Algebra::value_of(Sum terms, Element element) {
  spend(std::ssize(terms));
  terms = collected(std::move(terms));
  if (terms.empty()) return {b.constant(element, 0)};
  return {.sum = std::make_shared<const Sum>(std::move(terms))};
}

void Algebra::spend(int64_t terms) {
  constexpr int64_t kMostTerms = 4'000'000;
  require((terms_ += terms) <= kMostTerms, kTooLong);
}

Value Algebra::add(const Value& x, const Value& y, Element element) {
  if (x.is_zero() || y.is_zero()) return x.is_zero() ? y : x;
  if (x.node != nullptr && y.node != nullptr) return {apply(Prim::Add, {x.node, y.node}, element)};
  Sum terms = terms_of(x);
  std::ranges::move(terms_of(y), std::back_inserter(terms));
  return value_of(std::move(terms), element);
}

Value Algebra::dot(std::span<const std::pair<Value, Value>> pairs, Element element) {
  Node* total = nullptr;
  Sum terms;
  for (const auto& [x, y] : pairs) {
    if (x.node != nullptr && y.node != nullptr) {
      total = multiply_add(x.node, y.node, total);
      continue;
    }
    const Sum rights = terms_of(y);
    for (const Term& left : terms_of(x)) {
      for (const Term& right : rights) {
        Term& term = terms.emplace_back(Term{left.factors, left.scale * right.scale});
        term.factors.insert(term.factors.end(), right.factors.begin(), right.factors.end());
      }
    }
  }
  const Value rest{total != nullptr ? total : b.constant(element, 0)};
  return terms.empty() ? rest : add(value_of(std::move(terms), element), rest, element);
}

void Algebra::note_origin(const Value& value, const Node& tensor) {
  if (value.node != nullptr) origins_.try_emplace(source_of(value.node), source_of(&tensor)->id);
}

int Algebra::origin_of(const Node* factor) const {
  const auto found = origins_.find(source_of(factor));
  return found != origins_.end() ? found->second : -1;
}

void Algebra::count_on(const Value& value) {
  // The factors of a sum have been counted on already.
  Node* node = value.node;
  if (node != nullptr && !(node->is_constant() && std::isfinite(to_real(node->hint))))
    finite[node->id] = node;
}

}  // namespace rushlight::primitives::components
