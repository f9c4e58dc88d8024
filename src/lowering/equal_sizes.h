#pragma once

#include <map>
#include <set>
#include <span>

#include "primitives/program.h"

// Each size of each input begins as a symbol of its own, and only later guards say that two are equal. A
// second lowering that knows as much from the start has one node for the number of edges, and constants for
// the widths of its rows, which is what the passes over a graph's rows look for.

namespace rushlight::lowering {

/// By the words that the sizes are in.
struct EqualSizes {
  /// The first word of those that are equal to it.
  std::map<int, int> firsts;
  std::set<int> constants;

  bool empty() const { return firsts.empty() && constants.empty(); }
};

/// What the guards say of the sizes, if the program sums into rows. Others gain too little to lower twice.
/// `coordinates` are the words of the sizes that are to be constants in any case.
EqualSizes find_equal_sizes(const primitives::Program& program, std::span<const int> coordinates);

}  // namespace rushlight::lowering
