// The parts of the builder that derivatives and batches need.

#include "primitives/builder.h"

namespace rushlight::primitives {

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
  has_summaries_ = true;
  if (!x->is_tracked()) summary.value = plain_of(summary.value);
  return intern({.prim = Prim::View,
                 .element = x->element,
                 .shape = x->shape,
                 .operands = {x},
                 .payload = payload::View{identity_map(x->rank()), std::move(summary)}});
}

}  // namespace rushlight::primitives
