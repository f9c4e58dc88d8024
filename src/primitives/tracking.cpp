// The parts of the builder that derivatives and batches need.

#include <set>

#include "primitives/builder.h"

namespace rushlight::primitives {
namespace {

/// The summary of its sum, or null.
Node* sum_of(const Node* node) {
  const Summary* summary = summary_of(*node);
  return summary != nullptr && summary->part == Summary::Part::Sum ? summary->value : nullptr;
}

/// The node that has a sum as its summary, if `node` is a view of it. Else null.
Node* summed_source(const Node* node) {
  Node* source = node->prim == Prim::View && summary_of(*node) == nullptr ? node->operands[0] : nullptr;
  return source != nullptr && sum_of(source) != nullptr ? source : nullptr;
}

void collect_terms(Node* sum, Nodes& terms) {
  constexpr size_t kMostTerms = 64;
  if (sum->prim != Prim::Add || terms.size() > kMostTerms) return terms.push_back(sum);
  for (auto term = sum->operands.rbegin(); term != sum->operands.rend(); ++term) collect_terms(*term, terms);
}

}  // namespace

Node* Builder::intern_tracked(Node node) {
  Node* plain = copy(node, plain_of);
  if (!is_float(node.element)) return plain;
  node.plain = plain;
  return make(std::move(node));
}

Node* Builder::spell_out(Prim prim, Node* x) {
  if (prim == Prim::Softplus) return apply(Prim::Log1p, {apply(Prim::Exp, {x})});
  return div(like(x, 1), add(like(x, 1), apply(Prim::Exp, {apply(Prim::Neg, {x})})));
}

Node* Builder::track(Node* x, const Nodes& others) {
  Node node{.prim = Prim::Track,
            .element = x->element,
            .shape = x->shape,
            .operands = {x},
            .payload = payload::Track{},
            .plain = plain_of(x)};
  node.operands.insert(node.operands.end(), others.begin(), others.end());
  Node* made = make(std::move(node));
  made->batches = x->batches;
  return made;
}

Node* Builder::differentiate_as(Node* value, Node* formula, bool kinked) {
  Node* made = track(formula);
  made->plain = plain_of(value);
  made->batches |= value->batches;
  made->as<payload::Track>().kinked = kinked;
  return made;
}

Node* Builder::gate(Node* value, Node* x, Node* passes, bool kinked) {
  return differentiate_as(value, where(passes, x, value), kinked);
}

Node* Builder::row(Node* x, int batch) {
  return intern({.prim = Prim::Row,
                 .element = x->element,
                 .shape = {x->shape.begin() + 1, x->shape.end()},
                 .operands = {x},
                 .payload = payload::Row{batch},
                 .batches = uint64_t{1} << batch});
}

Node* Builder::summarize(Node* x, Summary summary) {
  if (!x->is_tracked()) summary.value = plain_of(summary.value);
  return intern({.prim = Prim::View,
                 .element = x->element,
                 .shape = x->shape,
                 .operands = {x},
                 .payload = payload::View{identity_map(x->rank()), summary}});
}

Node* Builder::reduce_by_summary(Node* x, const std::vector<int>& axes) {
  const bool is_whole = sum_of(x) != nullptr;
  Node* source = is_whole ? x : summed_source(x);
  if (source == nullptr) return nullptr;
  IndexMap map = is_whole ? identity_map(x->rank()) : map_of(*x);
  const IndexRow last = map.back();
  map.pop_back();
  for (int axis : axes) {
    const auto ignores = [&](const IndexRow& row) { return row.steps[axis]->equals(0); };
    Node* size = x->shape[axis];
    if (last != identity_map(x->rank())[axis] || !std::ranges::all_of(map, ignores) || !size->invariant ||
        !decide(eq(size, source->shape.back())))
      continue;
    Shape shape = x->shape;
    shape[axis] = integer(1);
    return reduce(Prim::Add, view(sum_of(source), shape, map), axes);
  }
  return nullptr;
}

/// Finds the sum that is spelled term by term, once `b` is the last of its terms.
Node* Builder::add_by_summary(Node* a, Node* b) {
  Node* source = summed_source(b);
  if (source == nullptr) return nullptr;
  const IndexMap leading(map_of(*b).begin(), map_of(*b).end() - 1);
  Nodes terms = {b};
  collect_terms(a, terms);
  std::set<Word> places;
  std::erase_if(terms, [&](const Node* term) {
    const auto is_zero = [](const Node* step) { return step->equals(0); };
    return summed_source(term) == source && term->shape == b->shape &&
           std::equal(leading.begin(), leading.end(), map_of(*term).begin()) &&
           map_of(*term).back().offset->is_constant() &&
           std::ranges::all_of(map_of(*term).back().steps, is_zero) &&
           places.insert(map_of(*term).back().offset->hint).second;
  });
  Node* size = source->shape.back();
  if (std::ssize(places) != size->hint) return nullptr;
  fix(size);
  Node* sum = view(sum_of(source), b->shape, leading);
  for (Node* term : terms) sum = add(term, sum);
  return sum;
}

}  // namespace rushlight::primitives
