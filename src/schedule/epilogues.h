#pragma once

#include <map>

#include "schedule/indices.h"

namespace rushlight::schedule {

/// A contraction, with the pointwise work and the permutations that alone use it.
struct Chain {
  const Node* product = nullptr;
  /// The one member that is used outside, and so is stored. That may be the product itself, or an Attend
  /// whose scores it leads to.
  const Node* stage = nullptr;
  /// The others.
  std::vector<const Node*> inside;
  /// Of the stage, or of its scores, in the variables of the product's space.
  Index index;
};

/// One for each contraction, by the id of its stage. `order` has the program's nodes.
std::map<int, Chain> find_chains(const std::vector<const Node*>& order, size_t node_count);

}  // namespace rushlight::schedule
