#pragma once

#include "schedule/dimensions.h"

namespace rushlight::schedule {

/// The loops that fill one buffer or a part of one, before any are shared. Dimensions of size 1 have none.
struct StageNest {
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
  /// It totals only its last dimension.
  bool by_rows = false;
  /// Its vectors must run along its last dimension.
  bool needs_last_lanes = false;

  /// `survey.accesses.front()` is the store.
  Survey survey;
  const Layout* layout = nullptr;
  /// See Statement::source.
  std::optional<Layout> source;

  const Access& store() const { return survey.accesses.front(); }
  Polynomial store_offset() const {
    return store().index.empty() ? store().offset : layout->offset_of(store().index);
  }
};

/// The nests that do the work of a stage, a Commit or a Deposit, in order. Not for a contraction, and for a
/// Scatter only those that copy its base.
std::vector<StageNest> nests_of(Values& values, const Node& stage);

/// The nest that copies `value`, which is in memory, into `layout`.
StageNest copying_nest(Values& values, const Node& value, const Layout& layout,
                       const std::optional<Layout>& source);

}  // namespace rushlight::schedule
