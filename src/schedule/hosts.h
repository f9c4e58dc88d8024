#pragma once

#include "schedule/stages.h"

namespace rushlight::schedule {

/// A stage that is computed straight into its place in the buffer of a Concat, a Reshape or an Output, its
/// *host*, which then has nothing to copy. That is how `cat`, padding and merging heads come free.
struct Guest {
  const Node* host = nullptr;
  /// Which of the host's operands it is, or is permuted to.
  size_t operand = 0;
  /// The index in the host, by the guest's in variables::kKept.
  Index place;
};

/// By the guest's id. `leaders` are those of `coalesce_buffers`.
std::map<int, Guest> find_guests(const primitives::Program& program, const Stages& stages,
                                 const std::vector<int>& leaders);

/// Where the element at `index` of this operand goes in a Concat or a Reshape. Empty for a Reshape that does
/// more than merge dimensions.
std::optional<Index> place_in(const Node& host, size_t operand, Index index);

/// The order of a host's dimensions in memory that keeps `order`, that of a guest's, outermost first.
std::vector<int> order_in_host(const Index& place, const std::vector<int>& order);

}  // namespace rushlight::schedule
