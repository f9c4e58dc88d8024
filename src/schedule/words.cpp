#include "schedule/words.h"

#include <cmath>
#include <limits>

namespace rushlight::schedule {
namespace {

using primitives::DotForm;

struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

constexpr int kDeepestRange = 16;

Range range_of(const Node& node, int depth = 0);

/// Before it wraps around. A NaN is in any range, as it is cast to 0 in a narrow int.
Range exact_range(const Node& node, int depth) {
  if (node.is_constant()) {
    const double value =
        is_float(node.element) ? primitives::to_real(node.hint) : static_cast<double>(node.hint);
    return std::isnan(value) ? Range{} : Range{value, value};
  }
  if (depth > kDeepestRange) return {};
  const auto operand = [&](size_t i) { return range_of(*node.operands[i], depth + 1); };
  switch (node.prim) {
    case Prim::Cast:
      // Rounding could take it out of the range.
      return is_narrow_float(node.element) ? Range{} : operand(0);
    case Prim::View:
    case Prim::Reshape:
    case Prim::Gather:
      return operand(0);
    case Prim::Round: {
      const Range x = operand(0);
      return {std::floor(x.low), std::ceil(x.high)};
    }
    case Prim::Max:
    case Prim::Min: {
      const auto pick = [&](double a, double b) {
        return node.prim == Prim::Max ? std::max(a, b) : std::min(a, b);
      };
      const Range x = operand(0);
      const Range y = operand(1);
      return {pick(x.low, y.low), pick(x.high, y.high)};
    }
    case Prim::Sub: {
      const Range x = operand(0);
      const Range y = operand(1);
      return is_float(node.element) ? Range{} : Range{x.low - y.high, x.high - y.low};
    }
    case Prim::Where:
    case Prim::Concat: {
      Range all = operand(node.operands.size() - 1);
      for (size_t i = node.prim == Prim::Where ? 1 : 0; i + 1 < node.operands.size(); ++i) {
        const Range x = operand(i);
        all = {std::min(all.low, x.low), std::max(all.high, x.high)};
      }
      return all;
    }
    default:
      return {};
  }
}

Range range_of(const Node& node, int depth) {
  const Range exact = exact_range(node, depth);
  if (is_float(node.element)) return exact;
  const auto end = [&](Prim combine) { return static_cast<double>(identity_of(combine, node.element)); };
  const Range all = {end(Prim::Max), end(Prim::Min)};
  if (exact.low < all.low || exact.high > all.high) return all;
  const bool may_be_nan = node.prim == Prim::Cast && is_float(node.operands[0]->element);
  if (!may_be_nan) return exact;
  return info(node.element).bytes < 4 ? Range{std::min(exact.low, 0.0), std::max(exact.high, 0.0)} : all;
}

/// The parts that `root` depends on, as a formula of their own.
int copy_formula(const Formula& from, int root, Formula& to) {
  Part part = from[root];
  for (int& operand : part.operands) operand = copy_formula(from, operand, to);
  to.push_back(std::move(part));
  return static_cast<int>(to.size()) - 1;
}

class WordFinder {
 public:
  WordFinder(Factors& factors, const Dimensions& free)
      : factors_(factors), formula_(factors.weight), free_(free) {}

  void run(const Machine& machine) {
    if (!match_weight() || !match_other(machine) || !choose_term()) return;
    const auto has_columns = [&](const Dimension& loop) { return in_codes(loop) && !in_other(loop); };
    if (std::ranges::none_of(free_, has_columns) || !is_packed_ahead()) return;
    factors_.other = other_;
    factors_.absorbed.insert(factors_.absorbed.end(), absorbed_.begin(), absorbed_.end());
    limit_blocks();
    factors_.words = std::move(words_);
  }

 private:
  bool in_codes(const Dimension& loop) const { return mentions(factors_.codes.index, loop.variable); }
  bool in_other(const Dimension& loop) const { return mentions(other_.index, loop.variable); }
  bool in_scale(const Dimension& loop) const {
    return std::ranges::any_of(words_.scale, [&](const Part& part) {
      return part.operands.empty() && mentions(part.index, loop.variable);
    });
  }

  bool match_weight() {
    const Part& root = formula_.back();
    if (root.node->prim != Prim::Mul || root.operands.empty()) return match_codes(root);
    for (const size_t i : {0, 1}) {
      if (!match_codes(formula_[root.operands[i]])) continue;
      copy_formula(formula_, root.operands[1 - i], words_.scale);
      return true;
    }
    return false;
  }

  bool match_codes(const Part& widened) {
    if (widened.node->prim != Prim::Cast || widened.operands.empty()) return false;
    const Part& narrow = formula_[widened.operands[0]];
    if (narrow.node == factors_.codes.node) return narrow.index == factors_.codes.index;
    if (narrow.node->prim != Prim::Nibble || narrow.operands.empty()) return false;
    const Part* bytes = &formula_[narrow.operands[0]];
    const Part* which = &formula_[narrow.operands[1]];
    // A cast between ints keeps the bits that count here.
    for (const Part** part : {&bytes, &which}) {
      while ((*part)->node->prim == Prim::Cast && !(*part)->operands.empty() &&
             !is_float((*part)->node->operands[0]->element))
        *part = &formula_[(*part)->operands[0]];
    }
    if (bytes->node != factors_.codes.node || bytes->index != factors_.codes.index ||
        which->node->prim != Prim::Iota || !is_signed_int(narrow.node->element))
      return false;
    for (const Dimension& term : factors_.terms) {
      if (which->index[0] == Polynomial::variable(term.variable) && term.extent == 2 && !in_codes(term))
        words_.nibble_variable = term.variable;
    }
    return words_.nibble_variable.has_value();
  }

  bool match_other(const Machine& machine) {
    other_ = factors_.other;
    Part wide;
    for (bool is_widened = false; other_.node->prim == Prim::View || !is_widened;) {
      const Node& node = *other_.node;
      if (node.prim != Prim::View && node.prim != Prim::Cast) return false;
      if (!is_widened) wide = other_;
      is_widened |= node.prim == Prim::Cast;
      absorbed_.push_back(&node);
      other_ = {node.operands[0],
                node.prim == Prim::View ? map_index(map_of(node), other_.index) : other_.index};
    }
    const Element left = other_.node->element;
    const Element right = factors_.codes.node->element;
    if (other_.node->is_single()) return false;
    if (left == Element::BFloat16) {
      words_.form = DotForm::BFloat16Pairs;
      if (right != left || machine.has_bfloat16_dots) return right == left;
      // Machines that share one copy of the weights all read pairs. With no instruction for those, they
      // multiply each half by a float.
      other_ = wide;
      absorbed_.erase(std::ranges::find(absorbed_, wide.node), absorbed_.end());
      return machine.shared_panel_bytes != 0;
    }
    if (right != Element::Int8 && !(right == Element::UInt8 && words_.nibble_variable)) return false;
    range_ = range_of(*other_.node);
    words_.fits_digits = range_.high <= 256 * INT8_MAX + INT8_MAX;
    if (left == Element::Int16) return true;
    words_.form = range_.high <= INT8_MAX ? DotForm::Quads : DotForm::UnsignedQuads;
    return info(left).bytes == 1 && left != Element::Bool && range_.low >= 0;
  }

  /// The longest that words can lie along.
  bool choose_term() {
    const Dimension* best = nullptr;
    for (const Dimension& term : factors_.terms) {
      if (!term.extent.constant() || term.hint == 0) return false;
      if (in_scale(term)) {
        if (term.variable == words_.nibble_variable) return false;
        words_.block_variables.push_back(term.variable);
      } else if (in_codes(term) && term.hint % terms_in_word(words_.form) == 0 &&
                 (best == nullptr || term.hint > best->hint)) {
        const auto is_along = [&](const Polynomial& place) { return place.coefficient(term.variable) == 1; };
        const auto found = std::ranges::find_if(other_.index, is_along);
        if (found == other_.index.end()) continue;
        best = &term;
        words_.variable = term.variable;
        words_.dense_dimension = static_cast<int>(found - other_.index.begin());
      }
    }
    return best != nullptr;
  }

  bool is_packed_ahead() const {
    const auto is_fixed = [](const Polynomial& place) {
      return std::ranges::all_of(place.terms(), [](const auto& term) {
        return std::ranges::all_of(term.first, [](int variable) { return variable < 0; });
      });
    };
    const auto is_known = [&](const Dimension& loop) { return !in_codes(loop) || loop.extent.constant(); };
    return std::ranges::all_of(factors_.codes.index, is_fixed) && std::ranges::all_of(free_, is_known) &&
           std::ranges::all_of(strides_of(*factors_.codes.node), &Node::is_constant);
  }

  /// No block may have so many terms that its sum could leave an int32.
  void limit_blocks() {
    if (words_.form == DotForm::BFloat16Pairs) return;
    const double largest = std::max({-range_.low, range_.high, 1.0}) * (words_.nibble_variable ? 2 * 8 : 128);
    auto room = static_cast<int64_t>(INT32_MAX / largest);
    const int64_t length = std::ranges::find(factors_.terms, words_.variable, &Dimension::variable)->hint;
    int64_t inner = length;
    while (inner > room || length % inner != 0) inner -= terms_in_word(words_.form);
    if (inner < length) words_.block_variables.push_back(split_term(factors_, words_.variable, inner));
    room /= inner;
    for (const Dimension& term : factors_.terms) {
      if (term.variable == words_.variable || term.variable == words_.nibble_variable ||
          std::ranges::count(words_.block_variables, term.variable) > 0)
        continue;
      if (term.hint > room) {
        words_.block_variables.push_back(term.variable);
      } else {
        room /= term.hint;
      }
    }
  }

  Factors& factors_;
  const Formula& formula_;
  const Dimensions& free_;
  Factors::Words words_;
  Part other_;
  Range range_;
  std::vector<const Node*> absorbed_;
};

}  // namespace

void find_words(Factors& factors, const Dimensions& free, Element element, const Machine& machine) {
  if (element == Element::Float32) WordFinder(factors, free).run(machine);
}

}  // namespace rushlight::schedule
