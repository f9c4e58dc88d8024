#include "primitives/builder.h"

#include <numeric>
#include <utility>

#include "primitives/summaries.h"

namespace rushlight::primitives {
namespace {

/// Equal for nodes that give the same value. Not for constants.
std::string key_of(const Node& node) {
  constexpr size_t kUsualLength = 48;
  std::vector<int> key;
  key.reserve(kUsualLength);
  key = {static_cast<int>(node.prim), static_cast<int>(node.element), node.rank(),
         static_cast<int>(node.operands.size())};
  for (const Node* operand : node.operands) key.push_back(operand->id);
  for_each_extent(node, [&](const Node* extent) { key.push_back(extent->id); });
  if (const auto* in = node.find<payload::InWord>()) key.push_back(in->word);
  if (const auto* input = node.find<payload::Input>()) key.push_back(input->word);
  if (const auto* concat = node.find<payload::Concat>()) key.push_back(concat->axis);
  if (const auto* scatter = node.find<payload::Scatter>()) key.push_back(static_cast<int>(scatter->combine));
  if (const auto* row = node.find<payload::Row>()) key.push_back(row->batch);
  if (const auto* sum = node.find<payload::Contraction>()) key.push_back(sum->free);
  if (const auto* attention = node.find<payload::Attention>())
    key.push_back((attention->causal ? 1 : 0) + (attention->strict ? 2 : 0));
  if (const auto* sort = node.find<payload::Sort>())
    key.insert(key.end(), {static_cast<int>(sort->method), sort->descending, sort->stable});
  if (const auto* fold = node.find<payload::Fold>()) {
    key.push_back(static_cast<int>(fold->combine));
    key.insert(key.end(), fold->axes.begin(), fold->axes.end());
  }
  if (const Summary* summary = summary_of(node)) {
    key.insert(key.end(), {static_cast<int>(summary->part), summary->value->id});
    for (const int64_t place : summary->place) key.push_back(static_cast<int>(place));
  }
  return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int)};
}

/// The operands' sizes are equal at run time, so take the best known of each.
Shape common_shape(const Nodes& operands) {
  Shape shape;
  for (const Node* operand : operands) {
    if (shape.empty()) shape = operand->shape;
    for (int d = 0; d < operand->rank(); ++d) {
      Node* size = operand->shape[d];
      if (size->is_constant() || (size->invariant && !shape[d]->invariant)) shape[d] = size;
    }
  }
  return shape;
}

/// Memory is laid out for the limits of sizes that vary, so the elements of such a tensor do not lie in a
/// row.
Node* reshape_by_gathering(Builder& b, Node* x, const Shape& shape) {
  Node* place = b.integer(0);
  for (int d = 0; d < std::ssize(shape); ++d)
    place = b.add(b.mul(place, shape[d]), b.spread(b.iota(shape[d]), shape, {d}));
  Nodes indices(x->rank());
  for (int d = x->rank() - 1; d >= 0; --d) {
    Node* outer = d > 0 ? b.div(place, x->shape[d]) : b.integer(0);
    indices[d] = b.sub(place, b.mul(outer, x->shape[d]));
    place = outer;
  }
  return b.gather(x, shape, indices);
}

/// For a sum of products of sizes, none of which is negative.
Node* limit_of_sum(Builder& b, const Node& size) {
  Node* sum = b.integer(0);
  for (const auto& [monomial, factor] : size.polynomial.terms()) {
    Node* term = b.integer(factor);
    bool varies = false;
    for (const int id : monomial) {
      Node* part = &b.program().nodes[id];
      require(bound_of(part) != nullptr, "a size is computed in the region");
      varies |= !part->invariant;
      term = b.mul(term, bound_of(part));
    }
    if (!varies || factor > 0) sum = b.add(sum, term);
  }
  return b.max(sum, b.integer(1));
}

/// Whether it is a sum of small multiples of sizes whose least values are known, and so cannot wrap around.
bool is_modest(const Program& program, const Polynomial& polynomial) {
  constexpr int64_t kLargestFactor = 1 << 14;
  return std::ranges::all_of(polynomial.terms(), [&](const auto& term) {
    const auto& [monomial, factor] = term;
    if (monomial.empty()) return factor == static_cast<int32_t>(factor);
    return monomial.size() == 1 && program.nodes[monomial[0]].least >= 0 && factor <= kLargestFactor &&
           factor >= -kLargestFactor;
  });
}

/// What a modest polynomial is never below.
std::optional<int64_t> least_of(const Program& program, const Polynomial& polynomial) {
  int64_t least = 0;
  for (const auto& [monomial, factor] : polynomial.terms()) {
    if (!monomial.empty() && factor < 0) return std::nullopt;
    least += monomial.empty() ? factor : factor * program.nodes[monomial[0]].least;
  }
  return least;
}

/// The outcome of Eq, Ne, Lt or Le, if the least values of sizes decide it.
std::optional<bool> compare_sizes(const Program& program, Prim prim, const Polynomial& a,
                                  const Polynomial& b) {
  if (!is_modest(program, a) || !is_modest(program, b)) return std::nullopt;
  const std::optional<int64_t> above = least_of(program, a - b);
  const std::optional<int64_t> below = least_of(program, b - a);
  if (below > 0 || (below == 0 && prim == Prim::Le)) return prim != Prim::Eq;
  if (above > 0 || (above == 0 && prim == Prim::Lt)) return prim == Prim::Ne;
  return std::nullopt;
}

bool is_pair(const Node& node) {
  return node.prim == Prim::Concat && node.as<payload::Concat>().axis == node.rank() - 1 &&
         node.operands.size() == 2 && node.operands[0]->shape.back()->equals(1) &&
         node.shape.back()->equals(2);
}

bool is_splat(const Node* node) {
  return node->prim == Prim::View && node->operands[0]->rank() == 0 && summary_of(*node) == nullptr;
}

/// Whether a cast may be left out on the way to `goal`.
bool loses_nothing(const Node& cast, Element goal) {
  const Element source = cast.operands[0]->element;
  if (is_float(source)) return promote(source, cast.element) == cast.element;
  return info(source).bytes == 1 && is_narrow_float(cast.element) && is_float(goal);
}

}  // namespace

Builder::Builder(Program& program) : program_(program), open_{&program.main} {
  for (Node* node : program.prologue.nodes) {
    if (node->is_constant()) constants_[{node->element, node->hint}] = node;
  }
}

Node* Builder::make(Node node) {
  for (const Node* operand : node.operands) node.batches |= operand->batches;
  return program_.add(std::move(node));
}

Node* Builder::append(Node* node, Body* body) {
  node->parent = body != nullptr ? body : &current();
  node->parent->nodes.push_back(node);
  return node;
}

Body* Builder::place_for(const Node& node) {
  if (node.invariant || node.prim == Prim::Input) return &program_.prologue;
  // A gather, and a view at a computed offset, must stay behind the check of their indices.
  bool movable = node.prim != Prim::Gather && node.prim != Prim::Check;
  for (const Node* operand : node.operands) {
    movable &= operand->parent == &program_.prologue || movable_.contains(operand);
  }
  for_each_extent(node, [&](const Node* extent) { movable &= extent->invariant; });
  if (!movable) return &current();
  movable_.insert(&node);
  for (size_t depth = 1; depth < open_.size(); ++depth) {
    if (open_[depth]->owner->prim == Prim::Loop) return open_[depth - 1];
  }
  return &current();
}

Node* Builder::intern(Node node) {
  for (Node* size : node.shape) {
    if (bound_of(size) == nullptr) size->limit = limit_of_sum(*this, *size);
  }
  const std::string key = key_of(node);
  if (const auto known = shared_.find(key); known != shared_.end() && visible(known->second))
    return known->second;
  if (std::ranges::any_of(node.operands, &Node::is_tracked))
    return shared_[key] = intern_tracked(std::move(node));
  Node* made = make(std::move(node));
  return shared_[key] = append(made, place_for(*made));
}

Node* Builder::constant(Element element, Word value) {
  Node*& known = constants_[{element, value}];
  if (known == nullptr)
    known = append(make({.element = element, .invariant = true, .hint = value}), &program_.prologue);
  return known;
}

Node* Builder::argument(int word, Element element, Word hint) {
  return intern({.prim = Prim::Argument,
                 .element = element,
                 .payload = payload::InWord{word},
                 .invariant = true,
                 .hint = hint});
}

Node* Builder::input(int word, Element element, Shape shape, Nodes strides, bool frozen) {
  return intern({.prim = Prim::Input,
                 .element = element,
                 .shape = std::move(shape),
                 .payload = payload::Input{word, std::move(strides), frozen}});
}

Node* Builder::iota(Node* size) { return intern({.prim = Prim::Iota, .shape = {size}}); }

Node* Builder::simplify(Prim prim, const Nodes& operands) {
  Node* a = operands.front();
  Node* b = operands.back();
  if (prim == Prim::Where) {
    if (a->is_constant()) return operands[a->hint != 0 ? 1 : 2];
    return operands[1] == b ? b : nullptr;
  }
  if (prim == Prim::Not && a->prim == Prim::Not) return a->operands[0];
  if ((prim == Prim::Logistic || prim == Prim::Softplus) && !a->is_tracked()) return spell_out(prim, a);
  if (is_float(a->element)) {
    if (prim == Prim::Add || prim == Prim::Sub)
      return has_summaries_ ? add_by_summary(*this, prim, a, b) : nullptr;
    if (prim == Prim::Mul && a->equals(to_word(1.0))) return b;
    return (prim == Prim::Mul || prim == Prim::Div) && b->equals(to_word(1.0)) ? a : nullptr;
  }
  if (a->element == Element::Bool && (prim == Prim::And || prim == Prim::Or)) {
    if (a->is_constant()) std::swap(a, b);
    if (b->is_constant()) return (b->hint != 0) == (prim == Prim::And) ? a : b;
  }
  if ((prim == Prim::Add || prim == Prim::Mul) && a->rank() + b->rank() > 0 && a->element != Element::Bool) {
    if (a->is_constant()) std::swap(a, b);
    if (b->equals(0)) return prim == Prim::Add ? a : b;
    if (b->equals(1) && prim == Prim::Mul) return a;
  }
  if (!a->is_index() || !b->is_index() || operands.size() != 2) return nullptr;
  if (prim == Prim::Add || prim == Prim::Sub || prim == Prim::Mul) return integer_arithmetic(prim, a, b);
  if (prim == Prim::Div && b->equals(1)) return a;
  const std::optional<int64_t> gap = (a->polynomial - b->polynomial).constant();
  if (gap && (prim == Prim::Eq || prim == Prim::Ne)) return boolean((gap == 0) == (prim == Prim::Eq));
  if (gap == 0 && (prim == Prim::Lt || prim == Prim::Le)) return boolean(prim == Prim::Le);
  if (prim >= Prim::Eq && prim <= Prim::Le) {
    if (const std::optional<bool> holds = compare_sizes(program_, prim, a->polynomial, b->polynomial))
      return boolean(*holds);
  }
  return gap == 0 && (prim == Prim::Max || prim == Prim::Min) ? a : nullptr;
}

Node* Builder::integer_arithmetic(Prim prim, Node* a, Node* b) {
  const Polynomial value = arithmetic(prim, a->polynomial, b->polynomial);
  if (const auto fixed = value.constant()) return integer(*fixed);
  if (!value.is_small()) return nullptr;
  const Polynomial::Monomial& last = value.terms().rbegin()->first;
  if (value == Polynomial::variable(last[0])) return &program_.nodes[last[0]];
  if (const auto known = integers_.find(value); known != integers_.end() && visible(known->second)) {
    return known->second;
  }
  const bool invariant = a->invariant && b->invariant;
  // What varies may have cancelled, as in (i + n) - i.
  if (Node* rebuilt = invariant ? nullptr : rebuild(value)) return rebuilt;
  const Word hints[] = {a->hint, b->hint};
  return integers_[value] = intern({.prim = prim,
                                    .operands = {a, b},
                                    .invariant = invariant,
                                    .hint = fold(prim, Element::Int64, Element::Int64, hints),
                                    .polynomial = value});
}

Node* Builder::rebuild(const Polynomial& polynomial) {
  Node* sum = integer(0);
  for (const auto& [monomial, factor] : polynomial.terms()) {
    Node* term = integer(factor);
    for (int id : monomial) {
      if (!program_.nodes[id].invariant) return nullptr;
      term = mul(term, &program_.nodes[id]);
    }
    sum = add(sum, term);
  }
  return sum;
}

Node* Builder::apply(Prim prim, Nodes operands) {
  Shape shape = common_shape(operands);
  for (Node*& operand : operands) {
    if (is_splat(operand)) operand = operand->operands[0];
  }
  const Element from = operands.back()->element;
  const Element to = info(prim).family == Family::Predicate ? Element::Bool : from;
  Node* result = simplify(prim, operands);
  if (result == nullptr) {
    Node node{.prim = prim, .element = to, .operands = operands};
    node.invariant = std::ranges::all_of(operands, &Node::invariant);
    if (std::ranges::any_of(operands, &Node::rank)) node.shape = shape;
    if (node.invariant) node.hint = fold_hints(node);
    result =
        std::ranges::all_of(operands, &Node::is_constant) ? constant(to, node.hint) : intern(std::move(node));
  }
  return result->rank() == 0 ? broadcast(result, std::move(shape)) : result;
}

Node* Builder::cast(Node* x, Element element) {
  if (x->element == element) return x;
  if (is_splat(x)) return broadcast(cast(x->operands[0], element), x->shape);
  if (x->prim == Prim::Cast && loses_nothing(*x, element)) return cast(x->operands[0], element);
  const Word hint = fold(Prim::Cast, x->element, element, {&x->hint, 1});
  if (x->is_constant()) return constant(element, hint);
  return intern({.prim = Prim::Cast,
                 .element = element,
                 .shape = x->shape,
                 .operands = {x},
                 .invariant = x->invariant,
                 .hint = hint});
}

Node* Builder::product(const Shape& sizes) {
  Node* count =
      std::accumulate(sizes.begin(), sizes.end(), integer(1), [&](Node* a, Node* b) { return mul(a, b); });
  if (bound_of(count) != nullptr || !std::ranges::all_of(sizes, bound_of)) return count;
  Shape bounds = sizes;
  for (Node*& size : bounds) size = bound_of(size);
  count->limit = product(bounds);
  return count;
}

Node* Builder::exact_quotient(Node* a, Node* b) {
  if (a->polynomial.terms().size() != 1 || b->polynomial.terms().size() != 1) return div(a, b);
  const auto& [above, a_factor] = *a->polynomial.terms().begin();
  const auto& [below, b_factor] = *b->polynomial.terms().begin();
  if (b_factor <= 0 || a_factor % b_factor != 0 || !std::ranges::includes(above, below)) return div(a, b);
  Polynomial::Monomial rest;
  std::ranges::set_difference(above, below, std::back_inserter(rest));
  Node* quotient = integer(a_factor / b_factor);
  for (int id : rest) quotient = mul(quotient, &program_.nodes[id]);
  return quotient;
}

IndexMap Builder::identity_map(int rank) {
  IndexMap map(rank, {integer(0), Nodes(rank, integer(0))});
  for (int d = 0; d < rank; ++d) map[d].steps[d] = integer(1);
  return map;
}

IndexMap Builder::compose(const IndexMap& outer, const IndexMap& inner, int rank) {
  IndexMap map;
  for (const IndexRow& row : outer) {
    IndexRow& made = map.emplace_back(IndexRow{row.offset, Nodes(rank, integer(0))});
    for (size_t j = 0; j < inner.size(); ++j) {
      if (row.steps[j]->equals(0)) continue;
      made.offset = add(made.offset, mul(row.steps[j], inner[j].offset));
      for (int k = 0; k < rank; ++k) made.steps[k] = add(made.steps[k], mul(row.steps[j], inner[j].steps[k]));
    }
  }
  return map;
}

std::optional<IndexMap> Builder::splitting_map(const Shape& from, const Shape& to) {
  IndexMap map(from.size(), {integer(0), Nodes(to.size(), integer(0))});
  size_t next = to.size();
  for (size_t d = from.size(); d-- > 0;) {
    Node* covered = integer(1);
    while (covered != from[d]) {
      if (covered->invariant && from[d]->invariant && covered->hint == from[d]->hint) {
        decide(eq(covered, from[d]));
        break;
      }
      if (next == 0) return std::nullopt;
      --next;
      if (!to[next]->equals(1)) map[d].steps[next] = covered;
      covered = mul(covered, to[next]);
    }
  }
  return map;
}

Node* Builder::view(Node* x, Shape shape, IndexMap map) {
  const int rank = static_cast<int>(shape.size());
  const Summary* summary = summary_of(*x);
  if (x->prim == Prim::View && summary == nullptr)
    return view(x->operands[0], std::move(shape), compose(map_of(*x), map, rank));
  // One of a pair, such as the real parts of complex numbers, is read without interleaving the two.
  if (is_pair(*x) && map.back().offset->is_constant() &&
      std::ranges::all_of(map.back().steps, [](const Node* step) { return step->equals(0); })) {
    Node* half = x->operands[std::exchange(map.back().offset, integer(0))->equals(0) ? 0 : 1];
    return view(half, std::move(shape), std::move(map));
  }
  bool whole = shape == x->shape;
  for (size_t d = 0; d < map.size(); ++d) {
    whole &= map[d].offset->equals(0);
    for (int k = 0; k < rank; ++k) {
      if (shape[k]->equals(1)) {
        map[d].steps[k] = integer(0);
      } else {
        whole &= map[d].steps[k]->equals(std::cmp_equal(k, d) ? 1 : 0);
      }
    }
  }
  if (whole) return x;
  if (Node* part = summary != nullptr ? view_by_summary(*this, *summary, shape, map) : nullptr) return part;
  return intern({.prim = Prim::View,
                 .element = x->element,
                 .shape = std::move(shape),
                 .operands = {x},
                 .payload = payload::View{std::move(map)}});
}

Node* Builder::spread(Node* x, Shape shape, const std::vector<int>& axes) {
  IndexMap map(x->rank(), {integer(0), Nodes(shape.size(), integer(0))});
  bool stretches = x->shape.size() != shape.size();
  for (int d = 0; d < x->rank(); ++d) {
    if (!x->shape[d]->equals(1)) map[d].steps[axes[d]] = integer(1);
    stretches |= axes[d] != d || (x->shape[d]->equals(1) && !shape[d]->equals(1));
  }
  return stretches ? view(x, std::move(shape), std::move(map)) : x;
}

Node* Builder::broadcast(Node* x, Shape shape) {
  std::vector<int> axes(x->rank());
  std::iota(axes.begin(), axes.end(), static_cast<int>(shape.size()) - x->rank());
  return spread(x, std::move(shape), axes);
}

/// `from`, with as few dimensions merged as lets `to` be a splitting of it.
Shape Builder::merged_towards(const Shape& from, const Shape& to) {
  std::set<Polynomial> cuts;
  Polynomial count = 1;
  for (const Node* size : to) cuts.insert(count = count * size->polynomial);
  Shape merged;
  bool is_cut = true;
  count = 1;
  for (Node* size : from) {
    if (is_cut) merged.push_back(integer(1));
    merged.back() = mul(merged.back(), size);
    is_cut = cuts.contains(count = count * size->polynomial);
  }
  return merged;
}

Node* Builder::reshape(Node* x, Shape shape) {
  if (is_splat(x)) return broadcast(x->operands[0], std::move(shape));
  const bool only_splits = x->prim == Prim::View && summary_of(*x) == nullptr &&
                           product(x->shape) == product(x->operands[0]->shape) &&
                           splitting_map(x->operands[0]->shape, x->shape) == map_of(*x);
  if (only_splits || x->prim == Prim::Reshape) return reshape(x->operands[0], std::move(shape));
  if (auto map = splitting_map(x->shape, shape)) return view(x, std::move(shape), std::move(*map));
  if (!std::ranges::all_of(x->shape, &Node::invariant) || !std::ranges::all_of(shape, &Node::invariant))
    return reshape_by_gathering(*this, x, shape);
  // Dimensions that stay apart may then lie in memory in any order.
  const Shape merged = merged_towards(x->shape, shape);
  const std::optional<IndexMap> split = splitting_map(merged, shape);
  Node* made = intern(
      {.prim = Prim::Reshape, .element = x->element, .shape = split ? merged : shape, .operands = {x}});
  return split ? view(made, std::move(shape), *split) : made;
}

Node* Builder::gather(Node* x, Shape shape, const Nodes& indices) {
  Nodes operands = {x};
  for (Node* index : indices) operands.push_back(is_splat(index) ? index->operands[0] : index);
  return intern({.prim = Prim::Gather,
                 .element = x->element,
                 .shape = std::move(shape),
                 .operands = std::move(operands)});
}

Node* Builder::concat(Nodes pieces, int axis) {
  if (pieces.size() == 1) return pieces[0];
  Shape shape = common_shape(pieces);
  shape[axis] = integer(0);
  Node* limit = integer(0);
  for (const Node* piece : pieces) {
    shape[axis] = add(shape[axis], piece->shape[axis]);
    limit = add(limit, bound_of(piece->shape[axis]));
  }
  if (!shape[axis]->invariant) shape[axis]->limit = limit;
  Node* made = intern({.prim = Prim::Concat,
                       .element = pieces[0]->element,
                       .shape = std::move(shape),
                       .operands = pieces,
                       .payload = payload::Concat{axis}});
  return has_summaries_ ? with_sum_of_pieces(*this, made, pieces, axis) : made;
}

Node* Builder::update(Node* base, Node* value, IndexMap map) {
  if (base->is_single() && value->is_single()) return reshape(value, base->shape);
  if (value->shape == base->shape && map == identity_map(base->rank())) return value;
  Node* made = intern({.prim = Prim::Update,
                       .element = base->element,
                       .shape = base->shape,
                       .operands = {base, value},
                       .payload = payload::Write{std::move(map)}});
  return has_summaries_ ? with_sum_of_writes(*this, made) : made;
}

Node* Builder::scatter(Prim combine, Node* base, Node* value, const Nodes& indices) {
  Nodes operands = {base, value};
  for (Node* index : indices) operands.push_back(is_splat(index) ? index->operands[0] : index);
  return intern({.prim = Prim::Scatter,
                 .element = base->element,
                 .shape = base->shape,
                 .operands = std::move(operands),
                 .payload = payload::Scatter{combine}});
}

Node* Builder::reduce(Prim combine, Node* x, std::vector<int> axes) {
  if (is_narrow_float(x->element))
    return cast(reduce(combine, cast(x, Element::Float32), std::move(axes)), x->element);
  if (Node* summed = combine == Prim::Add ? reduce_by_summary(*this, x, axes) : nullptr) return summed;
  // A short reduction, such as one over x, y and z, is faster as a chain that fuses with its users.
  constexpr int64_t kLongestChain = 4;
  Shape kept;
  Shape folded;
  IndexMap map;
  const size_t rank = x->shape.size() - axes.size();
  for (int d = 0; d < x->rank(); ++d) {
    IndexRow& row = map.emplace_back(IndexRow{integer(0), Nodes(rank, integer(0))});
    const bool folds = std::ranges::binary_search(axes, d);
    if (!folds) row.steps[kept.size()] = integer(1);
    (folds ? folded : kept).push_back(x->shape[d]);
  }
  const int64_t count = count_hint(folded);
  // A size that varies may be 0.
  if (x->element == Element::Bool && (combine == Prim::And || combine == Prim::Or) && is_splat(x) &&
      (x->operands[0]->equals(identity_of(combine, x->element)) ||
       std::ranges::all_of(folded, &Node::invariant)))
    return broadcast(x->operands[0], kept);
  // A chain would not share a derivative evenly among equal extremes.
  const bool shares = x->is_tracked() && (combine == Prim::Max || combine == Prim::Min);
  if (!std::ranges::all_of(folded, &Node::is_constant) || count > kLongestChain || shares) {
    return intern({.prim = Prim::Reduce,
                   .element = x->element,
                   .shape = std::move(kept),
                   .operands = {x},
                   .payload = payload::Fold{combine, std::move(axes)}});
  }
  Node* total = broadcast(constant(x->element, identity_of(combine, x->element)), kept);
  for (int64_t flat = 0; flat < count; ++flat) {
    int64_t rest = flat;
    for (size_t k = axes.size(); k-- > 0; rest /= folded[k]->hint)
      map[axes[k]].offset = integer(rest % folded[k]->hint);
    Node* item = view(x, kept, map);
    // A sum starts from +0.0, so that it is never -0.0.
    total = flat == 0 && combine != Prim::Add ? item : apply(combine, {total, item});
  }
  return total;
}

Node* Builder::reduce_all(Prim combine, Node* x) {
  if (x->rank() == 0) return x;
  std::vector<int> axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  return reduce(combine, x, std::move(axes));
}

Node* Builder::scan(Prim combine, Node* x, int axis) {
  if (x->shape[axis]->equals(1)) return x;
  if (is_narrow_float(x->element)) return cast(scan(combine, cast(x, Element::Float32), axis), x->element);
  return intern({.prim = Prim::Scan,
                 .element = x->element,
                 .shape = x->shape,
                 .operands = {x},
                 .payload = payload::Fold{combine, {axis}}});
}

Node* Builder::transpose(Node* x) {
  Shape shape = x->shape;
  std::vector<int> axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(shape[x->rank() - 2], shape.back());
  std::swap(axes[x->rank() - 2], axes.back());
  return spread(x, shape, axes);
}

Node* Builder::copy(const Node& node, const std::function<Node*(Node*)>& change) {
  Nodes in;
  for (Node* operand : node.operands) in.push_back(change(operand));
  if (is_procedure(node.prim))
    return procedure(node.prim, in, {node.shape.end() - own_rank(node.prim), node.shape.end()}, node.payload);
  switch (node.prim) {
    case Prim::Cast:
      return cast(in[0], node.element);
    case Prim::View:
      if (const Summary* summary = summary_of(node))
        return summarize(in[0], {summary->part, change(summary->value), summary->place});
      return view(in[0], node.shape, map_of(node));
    case Prim::Reshape:
      return reshape(in[0], node.shape);
    case Prim::Gather:
      return gather(in[0], node.shape, {in.begin() + 1, in.end()});
    case Prim::Concat:
      return concat(in, node.as<payload::Concat>().axis);
    case Prim::Update:
      return update(in[0], in[1], map_of(node));
    case Prim::Scatter:
      return scatter(node.as<payload::Scatter>().combine, in[0], in[1], {in.begin() + 2, in.end()});
    case Prim::Reduce:
      return reduce(node.as<payload::Fold>().combine, in[0], node.as<payload::Fold>().axes);
    case Prim::Scan:
      return scan(node.as<payload::Fold>().combine, in[0], node.as<payload::Fold>().axes[0]);
    case Prim::Contract:
      return contract(in[0], in[1], node.shape, node.as<payload::Contraction>());
    case Prim::Attend:
      return attend(in[0], in[1], node.as<payload::Attention>());
    case Prim::Inverse:
      return inverse(in[0]);
    case Prim::LogDeterminant:
      return log_determinant(in[0]);
    case Prim::Row:
      return row(in[0], node.as<payload::Row>().batch);
    default:
      return broadcast(apply(node.prim, std::move(in)), node.shape);
  }
}

int64_t Builder::least_of_size(const Node* size) const {
  if (!is_modest(program_, size->polynomial)) return 0;
  return std::max<int64_t>(least_of(program_, size->polynomial).value_or(0), 0);
}

bool Builder::decide(Node* condition) {
  require(condition->invariant, "its meaning depends on a number that is computed in the region");
  const bool holds = condition->hint != 0;
  Node* guard = holds ? condition : invert(condition);
  if (!guard->is_constant() && guarded_.insert(guard).second) program_.guards.push_back(guard);
  return holds;
}

Word Builder::fix(Node* scalar) {
  require(decide(eq(scalar, constant(scalar->element, scalar->hint))), "it takes a NaN");
  return scalar->hint;
}

void Builder::check(Node* condition, Status failure) {
  condition = is_splat(condition) ? condition->operands[0] : reduce_all(Prim::And, condition);
  if (condition->batches != 0) return check(for_every_row(condition), failure);
  if (condition->invariant) {
    if (!decide(condition)) throw Raises(failure);
  } else if (!divert || !divert(condition, failure)) {
    intern({.prim = Prim::Check,
            .element = Element::Bool,
            .operands = {condition},
            .payload = payload::Failure{failure, site}});
  }
}

void Builder::forget_guards(size_t count) {
  for (const Node* guard : std::span(program_.guards).subspan(count)) guarded_.erase(guard);
  program_.guards.resize(count);
}

void Builder::fail(Status failure) {
  append(make({.prim = Prim::Fail, .payload = payload::Failure{failure, site}}));
}

void Builder::open(Node* owner) {
  open_.push_back(&program_.bodies.emplace_back(Body{.owner = owner}));
  owner->payload = payload::Control{open_.back()};
}

void Builder::close() {
  Node* owner = current().owner;
  open_.pop_back();
  append(owner);
}

void Builder::wrap(Node* owner, size_t first) {
  Nodes& nodes = current().nodes;
  open(owner);
  for (size_t i = first; i < nodes.size(); ++i) append(nodes[i]);
  nodes.resize(first);
  close();
}

Nodes Builder::repeat(Node* count, Nodes values, const std::function<Nodes(Node*, const Nodes&)>& turn) {
  if (count->equals(1)) return turn(integer(0), values);
  const auto receive = [&](Node* owner, const Nodes& like) {
    Nodes& receivers = owner->as<payload::Control>().receivers;
    for (const Node* value : like) {
      receivers.push_back(make({.prim = Prim::Parameter,
                                .element = value->element,
                                .shape = value->shape,
                                .payload = payload::Target{owner}}));
    }
    return receivers;
  };
  Node* block = make({.prim = Prim::Block});
  open(block);
  const Nodes results = receive(block, values);
  values.push_back(integer(0));
  Node* loop = make({.prim = Prim::Loop, .operands = values});
  open(loop);
  values = receive(loop, values);
  Node* step = values.back();
  values.pop_back();
  open(make({.prim = Prim::When, .operands = {le(count, step)}}));
  append(make({.prim = Prim::Exit, .operands = values, .payload = payload::Target{block}}));
  close();
  values = turn(step, values);
  values.push_back(add(step, integer(1)));
  append(make({.prim = Prim::Repeat, .operands = values, .payload = payload::Target{loop}}));
  close();
  close();
  return results;
}

bool Builder::visible(const Node* node) const {
  if (node->is_tracked()) return visible(node->plain);
  if (node->prim == Prim::Parameter) {
    const Node* owner = node->as<payload::Target>().owner;
    return owner->prim == Prim::Block ? visible(owner)
                                      : std::ranges::find(open_, body_of(*owner)) != open_.end();
  }
  return node->parent == &program_.prologue || std::ranges::find(open_, node->parent) != open_.end();
}

bool Builder::in_loop() const {
  return std::any_of(open_.begin() + 1, open_.end(),
                     [](const Body* body) { return body->owner->prim == Prim::Loop; });
}

void Builder::rewind(Mark mark) {
  open_.resize(mark.depth);
  for (Body* body : open_) {
    std::erase_if(body->nodes, [&](Node* node) {
      if (std::cmp_greater_equal(node->id, mark.nodes)) node->parent = nullptr;
      return node->parent == nullptr;
    });
  }
}

}  // namespace rushlight::primitives
