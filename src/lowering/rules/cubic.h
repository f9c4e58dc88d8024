#pragma once

#include "lowering/rules/term.h"

namespace rushlight::lowering::formula {

/// Keys's cubic kernel, with this slope at 1, at distances of up to 1 and of 1 to 2.
inline Term near_cubic(Term x, double slope) { return ((slope + 2) * x - (slope + 3)) * x * x + 1; }
inline Term far_cubic(Term x, double slope) {
  return ((slope * x - 5 * slope) * x + 8 * slope) * x - 4 * slope;
}

/// Of the four samples around a place that is `t` past the second.
inline std::vector<Term> cubic_weights(Term t) {
  constexpr double kSlope = -0.75;
  return {far_cubic(t + 1, kSlope), near_cubic(t, kSlope), near_cubic(1 - t, kSlope),
          far_cubic(1 - t + 1, kSlope)};
}

}  // namespace rushlight::lowering::formula
