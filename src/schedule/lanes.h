#pragma once

#include "schedule/packs.h"

namespace rushlight::schedule {

/// So many independent sums keep the multipliers busy.
inline constexpr int kSums = 8;

/// Where a contraction's vectors go.
struct LaneChoice {
  Product::Lanes lanes = Product::Lanes::AlongColumns;
  Dimension columns;
  /// Which side is the product's right operand, and whether it is packed.
  size_t right = 1;
  bool packs = false;
};

/// The cheapest, by a model of the multipliers, the loads and what has to be moved first.
LaneChoice choose_lanes(Values& values, const Packs& packs, const Contraction& contraction);

/// The columns in a panel. It does not depend on the rows, so that a frozen weight has one packing for all
/// calls.
int panel_for(const Machine& machine, Element element, int64_t columns);
/// The most rows that a tile of so many columns has registers for.
int rows_for(const Machine& machine, Element element, int columns);

}  // namespace rushlight::schedule
