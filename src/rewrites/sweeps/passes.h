#pragma once

#include "rewrites/sweeps/roles.h"

namespace rushlight::primitives::sweeps {

/// One pass over the rows.
struct Pass {
  int level = 0;
  /// The number of the key that its rows are sorted by, or -1.
  int key = -1;
  /// What it leaves behind: Totals, Sends, and the Rows that it stores.
  Nodes results;
  /// What it computes on the way, those included, in the program's order. It loads any other Row that it
  /// needs.
  Nodes computed;

  /// If not, its nodes stay as they were.
  bool pays = false;
  /// The rows in a block, and the fewest in a task.
  int64_t block = 1;
  int64_t shortest_task = 1;
};

/// In an order in which they can run.
std::vector<Pass> plan_passes(const Roles& roles);

/// These and the Rows that they follow from, in the program's order.
Nodes cone_of(const Roles& roles, Nodes results);

}  // namespace rushlight::primitives::sweeps
