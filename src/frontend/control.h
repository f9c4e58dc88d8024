#pragma once

#include "frontend/context.h"

// Branches, loops and exception handlers over pieces of evaluation. Each makes IR only where the
// choice cannot be made now. A piece may end its path by returning or by throwing PathEnded.

namespace rushlight::frontend {

using Step = std::function<void()>;
using Computation = std::function<Val()>;
using Consumer = std::function<Val(const Val&)>;

/// Runs `step`, and stops a PathEnded.
void attempt(const Step& step);
/// `value`, if the path goes on; else throws PathEnded.
Val if_alive(Context& cx, const Val& value);
/// Runs `body` with a label after it, and gives the merged value of the jumps to it.
Val with_label(Context& cx, const std::function<void(Label&)>& body);

/// `condition` is a bool, now or at run time.
void branch(Context& cx, const Val& condition, const Step& if_true, const Step& if_false = {});
Val choose(Context& cx, const Val& condition, const Computation& if_true, const Computation& if_false);
/// Whether the kind of a value is in `mask`. A branch on the result narrows the value.
Val has_kind(Context& cx, const Val& value, ir::Type mask);
Val negate(Context& cx, const Val& condition);

/// Whether a staged value is a choice, or may be a handle or an instance of a class with behaviour in Python
/// and is not yet known to be any one of them.
bool needs_dispatch(const Val& value);
/// Gives `consume` each of those in its own branch, and then all that is left in one.
Val dispatch(Context& cx, const Val& value, const Consumer& consume);

/// Repeats `turn` at run time, until it jumps out. Its label starts the next turn.
void staged_loop(Context& cx, const std::function<void(Label&)>& turn);

/// Runs `body` and gives the exception that it raises, on a path of its own. Null when none can be.
/// `body` must end its own path. Without `at_run_time`, only what is raised now is caught.
Val catch_exception(Context& cx, const Step& body, bool at_run_time = true);

}  // namespace rushlight::frontend
