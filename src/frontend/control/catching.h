#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A handler is a label. A `raise` that the evaluator sees is a jump to it, and costs nothing at run time.
// Only if the body has made a node that may raise is it enclosed in a `core::try`, whose catch is one more
// edge to the label. caught_writes.h says what the cells hold on that edge.

using ExceptionStep = std::function<void(const Val&)>;

/// Runs `body` and gives the exception that it raises, on a path of its own. Null when none can be.
/// `body` must end its own path. Without `at_run_time`, only what is raised now is caught.
Val catch_exception(Context& cx, const Step& body, bool at_run_time = true);
/// Evaluates `body`, and then each way out of it outside its reach: `on_leave` where it ends, returns,
/// breaks or continues, and `on_exception` where it raises. The path goes on where either does.
void protect(Context& cx, const Step& body, const ExceptionStep& on_exception, const Step& on_end,
             const Step& on_leave);

}  // namespace rushlight::frontend
