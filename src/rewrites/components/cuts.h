#pragma once

#include <deque>

#include "rewrites/components/constants.h"
#include "rewrites/components/space.h"

namespace rushlight::primitives::components {

/// Where each tensor is to be cut. Any choice is correct, since a tensor is put together again for a use that
/// crosses its cuts. A good one lets each use take whole pieces.
struct Cuts {
  struct Spaces {
    Space own;
    /// The others that its work goes over: that of a contraction, of each operand of a Concat, of the value
    /// of an Update or a Scatter, or of the operand of a Reduce or a Reshape.
    std::vector<Space> inner;
  };

  /// For the nodes that are to be made piece by piece. It is empty if nothing is to be cut.
  std::unordered_map<const Node*, Spaces> spaces;
  /// The constants whose elements are to be written into the program.
  std::unordered_map<const Node*, const Constants::Table*> tables;
  std::deque<Partition> partitions;
};

Cuts choose_cuts(Builder& b, Constants& constants);

}  // namespace rushlight::primitives::components
