#include "aot/ranges.h"

#include <cmath>
#include <numeric>

namespace rushlight::aot {
namespace {

using primitives::Element;
using primitives::Node;
using primitives::Polynomial;
using primitives::Prim;

/// A guard on a later node narrows an earlier one, which the next round passes on.
constexpr int kRounds = 3;
constexpr int kDeepestCase = 4;
/// Polynomials wrap around. Factors under this may be multiplied with each other, and added.
constexpr int64_t kLargestFactor = int64_t{1} << 31;

bool is_modest(const Polynomial& polynomial) {
  return std::ranges::all_of(polynomial.terms(), [](const auto& term) {
    return term.second > -kLargestFactor && term.second < kLargestFactor;
  });
}

Range spanning(std::initializer_list<double> values) {
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return {};
  return {std::min(values), std::max(values)};
}

Range operator+(Range a, Range b) { return spanning({a.low + b.low, a.high + b.high}); }
Range operator-(Range a) { return {-a.high, -a.low}; }
Range operator*(Range a, Range b) {
  return spanning({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
}
Range both(Range a, Range b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

double magnitude(Range a) { return std::max(std::abs(a.low), std::abs(a.high)); }

Range quotient(Range a, Range b, bool of_ints) {
  const Range at_most = {a.low >= 0 && b.low >= 0 ? 0 : -magnitude(a), magnitude(a)};
  if (b.low <= 0 && b.high >= 0) return of_ints ? at_most : Range();
  const Range corners = spanning({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  return of_ints ? both(at_most, {std::trunc(corners.low), std::trunc(corners.high)}) : corners;
}

/// Whether a number in this range is under 0, or with `or_equal` at most 0.
Range is_negative(Range difference, bool or_equal) {
  const auto holds = [&](double value) { return value < 0 || (or_equal && value == 0) ? 1.0 : 0.0; };
  return {holds(difference.high), holds(difference.low)};
}

/// What is left of a range in this type.
Range as_element(Range range, Element element) {
  if (element == Element::Float64) return range;
  if (element == Element::Float32) return {static_cast<float>(range.low), static_cast<float>(range.high)};
  if (is_narrow_float(element)) return {};
  range = {std::trunc(range.low), std::trunc(range.high)};
  if (element == Element::Int64) return range;
  const auto end = [&](Prim combine) { return static_cast<double>(identity_of(combine, element)); };
  const Range all = {end(Prim::Max), end(Prim::Min)};
  return range.low >= all.low && range.high <= all.high ? range : all;
}

}  // namespace

Ranges::Ranges(const primitives::Program& program, const std::map<int, Range>& words)
    : program_(program), ranges_(program.nodes.size()) {
  for (const Node* guard : program.guards) assume(*guard, true);
  for (const Node* node : program.prologue.nodes) {
    note_division(*node);
    const auto given =
        node->prim == Prim::Argument ? words.find(node->as<primitives::payload::InWord>().word) : words.end();
    if (given != words.end()) ranges_[node->id] = given->second;
  }
  std::erase_if(facts_, [](const Polynomial& fact) { return !is_modest(fact); });
  for (int round = 0; round < kRounds; ++round) {
    for (const Node* node : program.prologue.nodes) {
      if (node->prim == Prim::Input) continue;
      Range range = both(ranges_[node->id], as_element(compute(*node), node->element));
      if (node->is_index() && !node->is_constant())
        range = both(range, {-highest(node->polynomial * -1), highest(node->polynomial)});
      ranges_[node->id] = range;
    }
  }
}

bool Ranges::is_reachable() const {
  return std::ranges::none_of(ranges_, [](Range range) { return range.low > range.high; }) &&
         std::ranges::none_of(facts_, [&](const Polynomial& fact) { return by_intervals(fact).high < 0; });
}

double Ranges::highest(const Polynomial& polynomial) const { return by_cases(polynomial, kDeepestCase); }

void Ranges::assume(const Node& condition, bool holds) {
  const primitives::Nodes& operands = condition.operands;
  if (condition.prim == Prim::Not) return assume(*operands[0], !holds);
  if (condition.prim == (holds ? Prim::And : Prim::Or)) {
    for (const Node* operand : operands) assume(*operand, holds);
  }
  if (operands.size() != 2 || !operands[0]->is_index()) return;
  const Polynomial gap = operands[1]->polynomial - operands[0]->polynomial;
  if (condition.prim == Prim::Lt) facts_.push_back(holds ? gap - 1 : gap * -1);
  if (condition.prim == Prim::Le) facts_.push_back(holds ? gap : gap * -1 - 1);
  if (condition.prim == (holds ? Prim::Eq : Prim::Ne)) facts_.insert(facts_.end(), {gap, gap * -1});
}

void Ranges::note_division(const Node& node) {
  if (node.prim != Prim::Div || !node.is_index() || !node.operands[1]->is_constant()) return;
  const int64_t divisor = node.operands[1]->hint;
  if (divisor <= 0) return;
  const Polynomial rest = node.operands[0]->polynomial - node.polynomial * divisor;
  facts_.insert(facts_.end(), {rest * -1 + (divisor - 1), rest + (divisor - 1)});
}

Range Ranges::compute(const Node& node) const {
  if (node.is_constant()) {
    return spanning(
        {is_float(node.element) ? primitives::to_real(node.hint) : static_cast<double>(node.hint)});
  }
  if (node.operands.empty()) return {};
  const Range a = ranges_[node.operands[0]->id];
  const Range b = ranges_[node.operands[std::min<size_t>(1, node.operands.size() - 1)]->id];
  const Range last = ranges_[node.operands.back()->id];
  const auto rising = [&](double (*function)(double)) {
    return spanning({function(a.low), function(a.high)});
  };
  const bool is_shift = a.low >= 0 && b.low >= 0 && b.high < 64;
  // clang-format off
  switch (node.prim) {
    case Prim::Cast: return node.element == Element::Bool ? Range() : a;
    case Prim::Where: return a.low == 1 ? b : a.high == 0 ? last : spanning({b.low, b.high, last.low, last.high});
    case Prim::Neg: return -a;
    case Prim::Abs: return {0, magnitude(a)};
    case Prim::Not: return node.element == Element::Bool ? Range{1 - a.high, 1 - a.low} : Range();
    case Prim::Floor: return rising(std::floor);
    case Prim::Ceil: return rising(std::ceil);
    case Prim::Trunc: return rising(std::trunc);
    case Prim::Round: return rising(std::nearbyint);
    case Prim::Sqrt: return {0, std::sqrt(std::max(a.high, 0.0))};
    case Prim::Log2: return {a.low >= 1 ? 0 : -kNoBound, std::log2(std::max(a.high, 1.0))};
    case Prim::Add: return a + b;
    case Prim::Sub: return a + -b;
    case Prim::Mul: return a * b;
    case Prim::MulAdd: return a * b + last;
    case Prim::Div: return quotient(a, b, !is_float(node.element));
    case Prim::Rem: return {a.low >= 0 ? 0 : -magnitude(b), std::min(magnitude(a), magnitude(b))};
    case Prim::Pow: return a.low >= 1 && b.low >= 0 ? Range{1, std::pow(a.high, b.high)} : Range();
    case Prim::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Prim::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Prim::And: return a.low >= 0 ? Range{0, b.low >= 0 ? std::min(a.high, b.high) : a.high} : b.low >= 0 ? Range{0, b.high} : Range();
    case Prim::Or:
    case Prim::Xor: return a.low >= 0 && b.low >= 0 ? Range{0, std::exp2(std::ceil(std::log2(std::max(a.high, b.high) + 1))) - 1} : Range();
    case Prim::ShiftLeft: return is_shift ? a * Range{std::exp2(b.low), std::exp2(b.high)} : Range();
    case Prim::ShiftRight: return is_shift ? a * Range{std::exp2(-b.high), std::exp2(-b.low)} : Range();
    case Prim::Lt:
    case Prim::Le: return node.operands[0]->is_index() ? is_negative(a + -b, node.prim == Prim::Le) : Range();
    default: return {};
  }
  // clang-format on
}

Range Ranges::by_intervals(const Polynomial& polynomial) const {
  Range sum{0, 0};
  for (const auto& [monomial, factor] : polynomial.terms()) {
    Range product = spanning({static_cast<double>(factor)});
    for (const int id : monomial) product = product * ranges_.at(id);
    sum = sum + product;
  }
  return sum;
}

/// Adding a multiple of a fact makes it no less, and may cancel a term.
double Ranges::by_facts(const Polynomial& polynomial) const {
  double best = by_intervals(polynomial).high;
  if (!is_modest(polynomial)) return best;
  for (const Polynomial& fact : facts_) {
    for (const auto& [monomial, factor] : polynomial.terms()) {
      const auto same =
          std::ranges::find(fact.terms(), monomial, [](const auto& term) -> auto& { return term.first; });
      if (monomial.empty() || same == fact.terms().end() || (same->second < 0) == (factor < 0)) continue;
      const int64_t common = std::gcd(factor, same->second);
      const int64_t scale = std::abs(same->second) / common;
      const double scaled = by_intervals(polynomial * scale + fact * (std::abs(factor) / common)).high;
      best = std::min(best, std::floor(scaled / static_cast<double>(scale)));
    }
  }
  return best;
}

double Ranges::by_cases(const Polynomial& polynomial, int depth) const {
  const double best = by_facts(polynomial);
  if (depth == 0 || !is_modest(polynomial)) return best;
  // The latest choice comes first, as it may be made of the others.
  const Node* choice = nullptr;
  for (const auto& [monomial, factor] : polynomial.terms()) {
    const Node* node = monomial.size() == 1 ? &program_.nodes[monomial[0]] : nullptr;
    if (node == nullptr || (node->prim != Prim::Max && node->prim != Prim::Min && node->prim != Prim::Where))
      continue;
    if (choice == nullptr || node->id > choice->id) choice = node;
  }
  if (choice == nullptr) return best;
  const std::optional<int64_t> factor = polynomial.coefficient(choice->id).constant();
  const Polynomial& first = choice->operands[choice->operands.size() - 2]->polynomial;
  const Polynomial& second = choice->operands.back()->polynomial;
  if (!factor || !is_modest(first) || !is_modest(second)) return best;
  const double a = by_cases(polynomial.with(choice->id, first), depth - 1);
  const double b = by_cases(polynomial.with(choice->id, second), depth - 1);
  const Range condition = choice->prim == Prim::Where ? ranges_[choice->operands[0]->id] : Range();
  if (condition.low == condition.high) return std::min(best, condition.low != 0 ? a : b);
  const bool takes_less = choice->prim == (*factor > 0 ? Prim::Min : Prim::Max);
  return std::min(best, takes_less ? std::min(a, b) : std::max(a, b));
}

}  // namespace rushlight::aot
