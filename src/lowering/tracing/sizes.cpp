// The tracer's sizes, and the conditions on them that the data decide.

#include "lowering/tracing/tracer.h"

namespace rushlight::lowering {

Node* Tracer::settle(Node* size, Node* limit) {
  Node* zero = builder.integer(0);
  Node* one = builder.integer(1);
  if (is_zero(size)) return zero_size;
  if (size->invariant) {
    if (builder.decide(builder.lt(one, size))) return fixes_sizes ? builder.integer(builder.fix(size)) : size;
    if (builder.decide(builder.eq(size, one))) return one;
    require(is_whole, "a tensor is empty");
    builder.check(builder.eq(size, zero), Status::BadSize);
    return zero_size;
  }
  if (size->limit == nullptr && limit == nullptr && expect_count && is_on_every_path())
    return settle(expect_count(size));
  if (size->limit == nullptr && limit == nullptr && is_whole) {
    limit = derive_limit(size);
    if (limit == nullptr) limit = find_capacity();
    if (!builder.decide(builder.lt(zero, limit))) limit = one;
  }
  if (size->limit == nullptr) size->limit = limit;
  require(size->limit != nullptr, "a size is computed in the region");
  if (const auto room = capacity_sites.find(size->limit); room != capacity_sites.end()) {
    check(builder.le(zero, size), Status::BadSize);
    const int site = std::exchange(builder.site, room->second);
    check(builder.le(size, size->limit), Status::OutOfMemory);
    builder.site = site;
  } else {
    // The limit may have been set on another path.
    check(builder.both(builder.le(zero, size), builder.le(size, size->limit)), Status::RarePath);
  }
  return size;
}

Node* Tracer::derive_limit(Node* size) {
  if (Node* known = bound_of(size)) return known;
  Builder& b = builder;
  const Nodes& in = size->operands;
  if (size->polynomial != Polynomial::variable(size->id)) {
    Node* sum = b.integer(0);
    for (const auto& [monomial, factor] : size->polynomial.terms()) {
      Node* term = b.integer(factor);
      bool varies = false;
      for (int id : monomial) {
        Node* part = &b.program().nodes[id];
        // Only of a size is it known that it is not negative.
        const bool is_alone = monomial.size() == 1 && factor > 0;
        Node* most = is_alone ? derive_limit(part) : bound_of(part);
        if (most == nullptr) return nullptr;
        varies |= !part->invariant;
        term = b.mul(term, most);
      }
      if (!varies || b.decide(b.lt(b.integer(0), term))) sum = b.add(sum, term);
    }
    return sum;
  }
  if (size->prim == Prim::Cast && in[0]->element == Element::Bool) return b.integer(1);
  if (size->prim == Prim::Div && in[1]->invariant && b.decide(b.lt(b.integer(0), in[1]))) {
    Node* above = derive_limit(in[0]);
    return above != nullptr ? b.div(above, in[1]) : nullptr;
  }
  if (size->prim != Prim::Min && size->prim != Prim::Max && size->prim != Prim::Where) return nullptr;
  Node* first = derive_limit(in.end()[-2]);
  Node* second = derive_limit(in.back());
  if (first != nullptr && second != nullptr)
    return size->prim == Prim::Min ? b.min(first, second) : b.max(first, second);
  return size->prim != Prim::Min ? nullptr : first != nullptr ? first : second;
}

bool Tracer::is_zero(const Node* size) const {
  return zero_size != nullptr && size->polynomial.mentions(zero_size->id) &&
         size->polynomial.without(zero_size->id).constant() == 0;
}

bool Tracer::assume(Node* condition, bool first_answer) {
  return condition->invariant || !is_whole ? builder.decide(condition) : choose_path(condition, first_answer);
}

bool Tracer::speculate(Node* condition) {
  if (is_whole) return condition->invariant ? builder.decide(condition) : try_speculation(condition);
  check(condition, Status::RarePath);
  return true;
}

}  // namespace rushlight::lowering
