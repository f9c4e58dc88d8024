#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A variable is a cell, unless it must live at run time. It is then a *box*: an object with one field.

Cell* make_variable(Context& cx, Frame& frame, const Val& name);
/// Possibly Unbound.
Val read_variable(Context& cx, Cell* variable);
void write_variable(Context& cx, Cell* variable, const Val& value);

}  // namespace rushlight::frontend
