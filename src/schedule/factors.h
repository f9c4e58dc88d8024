#pragma once

#include "schedule/schedule.h"

// A quantised product is an ordinary contraction whose operands are formulas on narrow tensors. This finds
// those formulas, so that weights are widened in registers and never stored.

namespace rushlight::schedule {

/// One node of a formula, at an index in the contraction's variables.
struct Part {
  const Node* node = nullptr;
  Index index;
  /// Earlier parts. An input, an Iota and a scalar have none.
  std::vector<int> operands;
};
/// The last part is its value. It has no views.
using Formula = std::vector<Part>;

struct Factors {
  /// The contraction's, split wherever a reshape has merged the blocks of a weight.
  Dimensions terms;
  /// The operand that is the formula of a weight.
  size_t weight_operand = 1;
  Formula weight;
  /// The input in it that has the most elements.
  Part codes;
  /// What is read for the other operand.
  Part other;
  /// The nodes that lead to those, and need not be computed for this product.
  std::vector<const Node*> absorbed;

  /// Where both sides may stay narrow.
  struct Words {
    primitives::DotForm form = primitives::DotForm::Pairs;
    /// The variable of the term along which words lie, and the dimension of `other` that must be dense for
    /// that.
    int variable = 0;
    int dense_dimension = 0;
    std::optional<int> nibble_variable;
    /// Whether each number on the left is 256 times one signed byte, plus another.
    bool fits_digits = false;
    /// Those of the terms that count blocks: where the scale changes, or an int32 could overflow.
    std::vector<int> block_variables;
    /// It may be empty.
    Formula scale;
  };
  std::optional<Words> words;
};

/// Empty unless an operand is a cheap formula on inputs that are narrower than the contraction.
std::optional<Factors> find_factors(const Node& contraction, const Machine& machine);

bool mentions(const Index& index, int variable);
/// Makes a term into `inner` turns, and a new one before it that counts those. It gives that one's variable.
int split_term(Factors& factors, int variable, int64_t inner);

/// Where both operands of a contraction are views of floats of one 16-bit type, made wide: those floats.
using NarrowFactors = std::array<const Node*, 2>;
std::optional<NarrowFactors> find_narrow_factors(const Node& contraction);

}  // namespace rushlight::schedule
