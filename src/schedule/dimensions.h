#pragma once

#include <span>

#include "schedule/values.h"

// Where vectors and threads go in a set of loops.

namespace rushlight::schedule {

/// So many vectors go through a function such as `exp` side by side, as each step of one waits for the last.
inline constexpr int kChains = 4;

struct Count {
  Polynomial exact = 1;
  int64_t hint = 1;
};
Count count_of(std::span<const Dimension> dimensions);
Polynomial count_bound(std::span<const Dimension> dimensions);

/// Puts up to `lanes` along one of the loops. With a `cost` for each turn, threads may share one.
Loops spread_out(const Values& values, Loops loops, int lanes, const std::optional<Polynomial>& cost,
                 bool needs_last_lanes = false);

/// Folds `loops` for these reductions, with up to `lanes` along them. `cost` is that of a turn.
Fold plan_fold(Loops loops, std::span<const Node* const> reductions, int lanes, int64_t cost);
/// The same for totals, which are taken in blocks if they are long.
Fold plan_total(Values& values, Loops loops, std::span<const Node* const> reductions, int lanes,
                int64_t cost);

}  // namespace rushlight::schedule
