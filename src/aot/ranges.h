#pragma once

#include <limits>
#include <map>

#include "primitives/program.h"

namespace rushlight::aot {

inline constexpr double kNoBound = std::numeric_limits<double>::infinity();

/// Doubles hold each size exactly, and end in infinity where ints would wrap.
struct Range {
  double low = -kNoBound;
  double high = kNoBound;
};

/// Interval arithmetic over a program's invariants, for the calls that pass its guards. Intervals alone would
/// lose `a - max(a - 8, 0)`, so bounds are also sought by the polynomials that guards and divisions make
/// non-negative, and case by case through `min`, `max` and `where`.
class Ranges {
 public:
  /// A word that is not given may have any value.
  Ranges(const primitives::Program& program, const std::map<int, Range>& words);

  /// False if the guards surely fail.
  bool is_reachable() const;
  /// For a polynomial in the ids of invariants.
  double highest(const primitives::Polynomial& polynomial) const;

 private:
  void assume(const primitives::Node& condition, bool holds);
  void note_division(const primitives::Node& node);
  Range compute(const primitives::Node& node) const;
  Range by_intervals(const primitives::Polynomial& polynomial) const;
  double by_facts(const primitives::Polynomial& polynomial) const;
  double by_cases(const primitives::Polynomial& polynomial, int depth) const;

  const primitives::Program& program_;
  /// By the ids of nodes.
  std::vector<Range> ranges_;
  /// Each is at least 0.
  std::vector<primitives::Polynomial> facts_;
};

/// A product in which 0 wins over infinity.
inline double times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

}  // namespace rushlight::aot
