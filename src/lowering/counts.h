#pragma once

#include <span>

#include "primitives/builder.h"

// A *count* is a size that the data give, such as how many pairs of atoms are near each other. A region takes
// each as an argument, so that it is a size like any other. The kernel begins by counting, and gives the call
// back with the true number if it was told another. Its caller then calls again.

namespace rushlight::lowering {

class Counts {
 public:
  static constexpr size_t kMost = 8;

  /// `examples` are the first counts of the call being lowered. The others are guessed.
  Counts(primitives::Builder& builder, std::span<const int64_t> examples)
      : b_(builder), examples_(examples) {}

  /// The argument that stands for a computed size. Throws Unsupported if counting twice would cost much.
  primitives::Node* expect(primitives::Node* computed);
  /// Moves the counting to the start of the program. Gives how many nodes it takes there.
  size_t put_first();

  bool empty() const { return words.empty(); }
  std::vector<int64_t> examples() const;
  /// The id of the first node that depends on a count.
  int first_node() const { return arguments_.front()->id; }
  /// Whether the program goes on from a count to sum floats into rows.
  bool lead_to_sums() const;

  /// Of each argument. The kernel puts what it has counted in the word after it.
  std::vector<int> words;

 private:
  /// Each node that would be costly to compute twice, or that follows from one, by its id.
  std::vector<bool> find_costly() const;

  primitives::Builder& b_;
  std::span<const int64_t> examples_;
  primitives::Nodes computed_;
  primitives::Nodes arguments_;
};

}  // namespace rushlight::lowering
