#pragma once

#include "fusion/elements.h"

namespace rushlight::fusion {

/// One dimension of a loop nest.
struct Dimension {
  /// The polynomial variable of its index.
  int variable = 0;
  Polynomial extent;
  int64_t hint = 0;
};
using Dimensions = std::vector<Dimension>;

/// Threads divide a vector loop at multiples of this.
inline constexpr int64_t kVectorChunk = 256;

struct Count {
  Polynomial exact = 1;
  int64_t hint = 1;
};
Count count_of(std::span<const Dimension> dimensions);
/// No more lanes than the dimension can fill.
int fit_lanes(int lanes, const Dimension& dimension);
/// The innermost dimension, unless it is as short as a point's coordinates.
size_t vector_dimension(const Dimensions& dimensions);

/// The loops that fill one buffer, or a part of one. Dimensions of size 1 have none.
struct Nest {
  /// The node that this is the work of, and whether it ends that work.
  const Node* stage = nullptr;
  bool last = true;

  /// Its elements are stored, or folded. Unless `computing`, it is not the stage but an operand.
  const Node* value = nullptr;
  bool computing = false;
  Index index;
  /// Outermost first. The n-th kept dimension has the same variable in every nest.
  Dimensions kept;
  Dimensions folded;
  /// With folded dimensions: whether vectors run along them rather than along the kept ones.
  bool folds_lanes = false;
  /// It folds all its elements into one. Its dimensions count as kept, so that it can be part of a run.
  bool totals = false;

  /// `survey.accesses.front()` is the store.
  Survey survey;
  const Layout* layout = nullptr;

  const Access& store() const { return survey.accesses.front(); }
  Polynomial store_offset() const {
    return store().index.empty() ? store().offset : layout->offset_of(store().index);
  }
};

/// The nests that do the work of a stage or a Commit, in order. Not for MatMul, and for a Scatter
/// only those that copy its base.
std::vector<Nest> plan_stage(Elements& elements, const Node& stage);

/// The nest that copies `value`, which is in memory, into `layout`.
Nest plan_copy(Elements& elements, const Node& value, const Layout& layout);

}  // namespace rushlight::fusion
