#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Makes a value fit to compute with: applies what branches have shown, and turns a tensor or a
/// container of the state into its slot. Restarts on a Pending.
Val settle(Context& cx, const Val& value);

/// Gives `node` an output. The path ends if no value can have that type.
Val result_of(Context& cx, ir::Node* node, const Abstract& type);

/// What a variable that has no box holds. Possibly Unbound.
Val read_unboxed(Context& cx, const Cell* variable);

}  // namespace rushlight::frontend
