#pragma once

#include <functional>

#include "frontend/state/nodes.h"

namespace rushlight::frontend {

// Branches over pieces of evaluation. Each makes IR only where the choice cannot be made now. A piece may end
// its path by returning or by throwing PathEnded.

/// Runs `step`, and stops a PathEnded.
void attempt(const Step& step);
/// `value`, if the path goes on; else throws PathEnded.
Val if_alive(Context& cx, const Val& value);
/// Runs `body` with a label after it, and gives the merged value of the jumps to it.
Val with_label(Context& cx, const std::function<void(Label&)>& body);

/// `condition` is a bool, now or at run time.
void branch(Context& cx, const Val& condition, const Step& if_true, const Step& if_false = {});
Val choose(Context& cx, const Val& condition, const Computation& if_true, const Computation& if_false);
Val negate(Context& cx, const Val& condition);

/// Appends a pure node that gives a bool.
Val emit_test(Context& cx, ir::Op op, Inputs inputs, Attributes attributes = {});

}  // namespace rushlight::frontend
