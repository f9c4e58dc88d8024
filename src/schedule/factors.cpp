#include "schedule/factors.h"

#include "primitives/sweep.h"
#include "schedule/contraction.h"
#include "schedule/words.h"

namespace rushlight::schedule {
namespace {

using primitives::Element;
using primitives::Shape;

/// A formula is worked out again for each tile of rows.
constexpr int kCostliestFormula = 20;
/// Split terms take variables from here down, past those of any space.
constexpr int kFirstSplit = variables::kSpace - 50;
constexpr int64_t kRowsToRepayPairs = 16;

bool is_frozen(const Node& node) {
  const auto* input = node.find<primitives::payload::Input>();
  return input != nullptr && input->frozen;
}

bool is_dense_input(const Node& node) {
  if (node.prim != Prim::Input || node.rank() == 0) return false;
  int64_t count = 1;
  for (int d = node.rank(); d-- > 0; count *= node.shape[d]->hint) {
    if (!node.shape[d]->is_constant() || !strides_of(node)[d]->equals(count)) return false;
  }
  return true;
}

/// Whether a weight of bfloat16 that is not frozen has the rows to be packed in each call.
bool repays_packing_pairs(const Factors& factors, const Dimensions& free, const Machine& machine) {
  int64_t rows = 1;
  for (const Dimension& loop : free) rows *= mentions(factors.codes.index, loop.variable) ? 1 : loop.hint;
  return machine.has_bfloat16_dots && factors.codes.node->element == Element::BFloat16 &&
         rows >= kRowsToRepayPairs;
}

/// Whether an input with constant strides can be read as whole words along that term.
bool lies_in_pairs(const Part& input, int variable) {
  Polynomial offset;
  for (int d = 0; d < input.node->rank(); ++d)
    offset = offset + input.index[d] * strides_of(*input.node)[d]->hint;
  return offset.coefficient(variable) == 1 &&
         std::ranges::all_of(offset.without(variable).terms(),
                             [](const auto& term) { return term.second % 2 == 0; });
}

/// Follows one operand down to its inputs.
class Reader {
 public:
  Reader(const Node& contraction, size_t operand) : contraction_(contraction) {
    const auto& [space, free, maps] = contraction.as<primitives::payload::Contraction>();
    const Index index = variable_index(space, variables::kSpace);
    for (int d = 0; d < std::ssize(space); ++d) {
      if (!space[d]->equals(1))
        (d < free ? free_ : factors_.terms).push_back(dimension_of(space, d, variables::kSpace));
    }
    factors_.weight_operand = operand;
    factors_.other = {contraction.operands[1 - operand], map_index(maps[1 - operand], index)};
    root_ = map_index(maps[operand], index);
  }

  std::optional<Factors> run() {
    while (!read(*contraction_.operands[factors_.weight_operand], root_)) {
      if (!wanted_split_) return std::nullopt;
      const auto [variable, inner] = *std::exchange(wanted_split_, std::nullopt);
      const int outer = split_term(factors_, variable, inner);
      root_ = with(root_, variable, Polynomial::variable(outer) * inner + Polynomial::variable(variable));
      factors_.weight.clear();
      factors_.absorbed.clear();
      cost_ = 0;
    }
    const auto size = [](const Part& part) {
      return part.node->prim == Prim::Input ? count_hint(part.node->shape) : 0;
    };
    const Part& codes = factors_.codes = *std::ranges::max_element(factors_.weight, {}, size);
    if (size(codes) < 2 || info(codes.node->element).bytes >= info(contraction_.element).bytes)
      return std::nullopt;
    // The codes must have columns, and the rest of the formula may not vary with the rows.
    const auto in_codes = [&](const Dimension& loop) { return mentions(codes.index, loop.variable); };
    const auto fits = [&](const Dimension& loop) {
      return in_codes(loop) || !mentions(root_, loop.variable);
    };
    if (std::ranges::none_of(free_, in_codes) || !std::ranges::all_of(free_, fits)) return std::nullopt;
    return factors_;
  }

  const Dimensions& free() const { return free_; }

 private:
  /// The number of its part.
  std::optional<int> read(const Node& node, const Index& index) {
    Formula& formula = factors_.weight;
    const bool is_in_register = node.invariant || (node.is_single() && is_pointwise(node.prim));
    if (is_swept(node) && !is_in_register && node.prim != Prim::View) return std::nullopt;
    Part part{&node, index};
    if (node.prim != Prim::Input && node.prim != Prim::Iota && !is_in_register) {
      if (!node.is_single()) factors_.absorbed.push_back(&node);
      if (node.prim == Prim::View) return read(*node.operands[0], map_index(map_of(node), index));
      if (node.prim == Prim::Reshape && node.rank() == 1 && is_dense_input(*node.operands[0])) {
        // Only the address counts, so the last index may run on through the rows.
        Index flat(node.operands[0]->rank());
        flat.back() = index[0];
        return read(*node.operands[0], flat);
      }
      if (node.prim == Prim::Reshape) {
        const std::optional<Index> apart = unmerged(node.operands[0]->shape, node.shape, index);
        return apart ? read(*node.operands[0], *apart) : std::nullopt;
      }
      cost_ += info(node.prim).cost;
      if (!is_pointwise(node.prim) || cost_ > kCostliestFormula) return std::nullopt;
      for (const Node* operand : node.operands) {
        const std::optional<int> number = read(*operand, index_for(*operand, index));
        if (!number) return std::nullopt;
        part.operands.push_back(*number);
      }
    }
    formula.push_back(std::move(part));
    return static_cast<int>(formula.size()) - 1;
  }

  /// The index in `from` of an element of `to`, which merges some of its dimensions.
  std::optional<Index> unmerged(const Shape& from, const Shape& to, const Index& index) {
    Index apart(from.size());
    size_t next = from.size();
    for (size_t d = to.size(); d-- > 0;) {
      Polynomial rest = index[d];
      for (Polynomial covered = 1; covered != to[d]->polynomial;) {
        if (next-- == 0) return std::nullopt;
        covered = covered * from[next]->polynomial;
        const std::optional<Polynomial> digit = covered == to[d]->polynomial ? rest : take(rest, *from[next]);
        if (!digit) return std::nullopt;
        apart[next] = *digit;
      }
    }
    return apart;
  }

  /// Takes the last digit off `number`. That may need a term to be split first.
  std::optional<Polynomial> take(Polynomial& number, const Node& size) {
    if (!size.is_constant() || size.hint < 1 || number.constant_term() < 0) return std::nullopt;
    const int64_t base = size.hint;
    int64_t highest = number.constant_term() % base;
    Polynomial digit = highest;
    Polynomial quotient = number.constant_term() / base;
    for (const auto& [monomial, step] : number.terms()) {
      if (monomial.empty()) continue;
      if (monomial.size() > 1 || step < 0) return std::nullopt;
      const Polynomial variable = Polynomial::variable(monomial[0]);
      if (step % base == 0) {
        quotient = quotient + variable * (step / base);
        continue;
      }
      const auto term = std::ranges::find(factors_.terms, monomial[0], &Dimension::variable);
      if (term == factors_.terms.end() || !term->extent.constant()) return std::nullopt;
      if (step * term->hint > base && base % step == 0 && term->hint % (base / step) == 0) {
        wanted_split_ = {term->variable, base / step};
        return std::nullopt;
      }
      digit = digit + variable * step;
      highest += step * (term->hint - 1);
    }
    number = quotient;
    return highest < base ? std::optional(digit) : std::nullopt;
  }

  const Node& contraction_;
  Dimensions free_;
  Index root_;
  Factors factors_;
  int cost_ = 0;
  std::optional<std::pair<int, int64_t>> wanted_split_;
};

}  // namespace

bool mentions(const Index& index, int variable) {
  return std::ranges::any_of(index, [&](const Polynomial& place) { return place.mentions(variable); });
}

int split_term(Factors& factors, int variable, int64_t inner) {
  const int outer = kFirstSplit - static_cast<int>(factors.terms.size());
  const auto term = std::ranges::find(factors.terms, variable, &Dimension::variable);
  const int64_t count = term->hint / inner;
  *term = {variable, inner, inner, 1, inner};
  factors.terms.insert(term, {outer, count, count, 1, count});
  const Polynomial both = Polynomial::variable(outer) * inner + Polynomial::variable(variable);
  for (Part& part : factors.weight) part.index = with(part.index, variable, both);
  for (Part* part : {&factors.codes, &factors.other}) part->index = with(part->index, variable, both);
  return outer;
}

std::optional<Factors> find_factors(const Node& contraction, const Machine& machine) {
  std::optional<Factors> best;
  for (const size_t operand : {1, 0}) {
    Reader reader(contraction, operand);
    std::optional<Factors> found = reader.run();
    if (!found) continue;
    if (is_frozen(*found->codes.node)) {
      find_words(*found, reader.free(), contraction.element, machine);
      return found;
    }
    // Where neither is frozen, the weight is taken to be on the right.
    const Node& other = *found->other.node;
    if (operand == 0 || is_frozen(other.prim == Prim::View ? *other.operands[0] : other)) continue;
    if (repays_packing_pairs(*found, reader.free(), machine)) {
      Factors paired = *found;
      find_words(paired, reader.free(), contraction.element, machine);
      if (paired.words && lies_in_pairs(paired.codes, paired.words->variable)) found = std::move(paired);
    }
    best = std::move(found);
  }
  return best;
}

std::optional<NarrowFactors> find_narrow_factors(const Node& contraction) {
  NarrowFactors factors{};
  for (size_t i = 0; i < factors.size(); ++i) {
    const Node* wide = contraction.operands[i];
    while (wide->prim == Prim::View) wide = wide->operands[0];
    if (wide->prim != Prim::Cast || wide->element != Element::Float32 || wide->is_single())
      return std::nullopt;
    factors.at(i) = wide->operands[0];
  }
  const bool are_alike = is_narrow_float(factors[0]->element) && factors[0]->element == factors[1]->element;
  return are_alike ? std::optional(factors) : std::nullopt;
}

}  // namespace rushlight::schedule
