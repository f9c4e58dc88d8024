#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Evaluates statements until their path ends. In a frame that is resuming, starts at its yield.
void execute(Context& cx, const Nodes& statements);
void assign(Context& cx, const Syntax& target, const Val& value);

/// Whether the frame is on its way to a yield among these statements.
bool resumes_in(const Frame& frame, const Nodes& statements);
/// A cell for the state of a statement. In a frame that may suspend inside it, the same one each time.
Cell* hidden_cell(Context& cx, const Syntax& statement, int number);

}  // namespace rushlight::frontend
