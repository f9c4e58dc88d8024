#pragma once

#include "schedule/dimensions.h"

namespace rushlight::schedule {

/// A contraction as the planners of its tiles see it: loops, and operands at offsets in their variables.
/// Dimensions of size 1 have no loop.
struct Contraction {
  struct Side {
    Operand at;
    /// The value in memory that is read.
    const Node* source = nullptr;
    /// If it has steps, they make each element. `at` is then the largest of their loads. With `words`, they
    /// make the scale instead.
    Decoding decoding;

    bool has(const Dimension& dimension) const { return at.offset.mentions(dimension.variable); }
    Polynomial stride(const Dimension& dimension) const { return at.offset.coefficient(dimension.variable); }
  };

  Contraction(Values& values, const Chain& chain);

  /// Lays the stage out, if that is still open, with this free dimension innermost.
  Epilogue epilogue(Values& values, const Dimension& innermost) const;

  /// The free dimensions, and then the terms.
  Dimensions loops() const {
    Dimensions all = free;
    all.insert(all.end(), terms.begin(), terms.end());
    return all;
  }

  const Chain& chain;
  const Node& node;
  std::array<Side, 2> sides;
  Dimensions free;
  Dimensions terms;
  /// Where the factors are multiplied as words. Null for floats.
  const Factors::Words* words = nullptr;

 private:
  void read_factors(Values& values, const Factors& factors);
};

Contraction::Side side_of(Values& values, const Node& operand, const Index& index);
/// With the variables of `variable_index`.
Dimension dimension_of(const primitives::Shape& shape, int d, int first_variable);
/// Outermost in the side's memory first.
void sort_by_stride(const Values& values, Dimensions& dimensions, const Contraction::Side& side);
/// The operand, with its columns counted in panels and lanes.
Operand in_panels(Operand operand, const Dimension& columns, int panel);

}  // namespace rushlight::schedule
