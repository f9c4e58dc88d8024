#pragma once

#include <set>

#include "frontend/values/python.h"

namespace rushlight::frontend {

// What makes compiling end. A pass may take so many steps and make so many nodes, and more for each submodule
// that it calls. Past that, the statement that grew is refused, and the pass starts again. That is an
// assumption if the example does not reach the statement, and else an error that shows it.
//
// The statement to blame is the innermost of the user's that took over half of what was spent. Only a few are
// refused in this way, and work that is thrown away, by a restart or a retreat, counts towards a second limit
// on all passes together. So even a program that keeps teaching the evaluator something ends, in OutOfBudget.

struct Budget {
  /// Statements and expressions evaluated, and nodes made, in this pass and in the earlier ones.
  int64_t steps = 0, nodes = 0;
  int64_t earlier_steps = 0, earlier_nodes = 0;
  /// The step at which `for_at_most` stops.
  int64_t last_step = INT64_MAX;
  /// The submodules that this pass has called.
  NameSet modules;
  /// The keys of the statements that grew.
  std::set<uint64_t> refused;
  /// How deep a generator may nest in itself under run-time branches, where it cannot be a function.
  int nesting = 0;
  /// Where the caller has another way to try: give up after as much as this many of the longest passes. Else
  /// 0.
  double patience = 0;

  void begin_pass();
  /// Steps and nodes in one measure.
  int64_t spent() const;
  /// The same for the earlier passes, and for work that this one has taken back.
  int64_t spent_earlier() const;
};

/// Past this much of `Budget::spent`, a loop or a recursion that could wait for the run time is not unrolled.
inline constexpr int64_t kMostUnrolledWork = 400'000;

/// CPython cannot be stopped inside one step, so a repeated sequence or an integer with more items
/// or bits than this is left to the run time.
inline constexpr int64_t kLargestConstant = 1 << 22;

}  // namespace rushlight::frontend
