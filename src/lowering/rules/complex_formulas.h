#pragma once

#include "lowering/rules/complex.h"

namespace rushlight::lowering {

/// A pointwise operator on complex operands. One with a real result gives no imaginary part.
struct ComplexFormula {
  std::string_view name;
  size_t operands;
  /// An operand that is real has no imaginary part. One that is not there is the last again.
  Pair (*value)(Builder& b, const Pair& x, const Pair& y);
};

/// Null if there is none.
const ComplexFormula* find_complex_formula(std::string_view name);

}  // namespace rushlight::lowering
