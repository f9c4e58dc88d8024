#pragma once

#include <stdexcept>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Holding a pass to its budget. See budget.h.

/// Its text names the line that grew.
struct OutOfBudget : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Counts a step, and stops the pass once it has gone too far.
void spend_step(Context& cx);
/// Evaluates no more of `trial` than so many steps. The caller must then roll the flow back.
void for_at_most(Context& cx, int64_t steps, const Step& trial);
/// Evaluates the statement at which the frame stands, unless it grew too much in an earlier pass.
void within_budget(Context& cx, const Step& statement);

}  // namespace rushlight::frontend
