#pragma once

#include "schedule/nest.h"

// Where a GPU's threads go in a nest. Neighbouring threads take neighbouring elements of memory, so that
// their accesses coalesce: a sum along rows goes to a team, and a sum down columns to one thread for each.

namespace rushlight::schedule {

inline constexpr int kWarp = 32;

/// Of each block. A grid's are smaller, so that several fit a multiprocessor even if each needs many
/// registers.
inline int threads_in_block(const Machine& machine, Reach reach) {
  return reach == Reach::Grid ? machine.block_threads / 2 : machine.block_threads;
}

/// For work of this cost in all. In a loop more stays on one block, as the whole loop may then be one kernel.
Reach reach_for(int64_t cost, bool is_in_loop);

class Teams {
 public:
  /// For the runs of a group, which share their first `depth` loops if there are several.
  Teams(Values& values, std::span<const std::vector<StageNest>> runs, size_t depth);

  /// Whether a team for each row keeps enough threads busy.
  static bool can_share_rows(std::span<const StageNest* const> nests, size_t depth);

  Reach reach() const { return reach_; }
  /// The threads for each shared row.
  int row_team() const { return row_team_; }
  int rows_in_block() const { return threads_in_block(values_.machine, reach_) / row_team_; }
  /// What the rows of one block may take of its shared memory.
  int64_t row_bytes() const;
  /// Gives the run its loops. `kept` and `folded` are its members', with neighbours merged.
  void plan(Run& run, const std::vector<StageNest>& members, Loops kept, Loops folded) const;

 private:
  struct Sums;
  Sums sums_of(const std::vector<StageNest>& members) const;
  int team_for(const Sums& sums, int64_t threads) const;
  void split(Run& run, const Sums& sums, std::span<const Node* const> reductions) const;

  Values& values_;
  const size_t depth_;
  Reach reach_ = Reach::Block;
  int64_t cost_of_turn_ = 0;
  int row_team_ = 1;
  /// Those that one row has, or with no rows the whole nest.
  int64_t threads_ = 1;
};

}  // namespace rushlight::schedule
