#pragma once

#include "frontend/state/nodes.h"

namespace rushlight::frontend {

// Adding a node that may raise, which needs a guard while an object awaits its finaliser (lifetimes.h).

/// Appends a node with no outputs yet.
ir::Node* emit_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes = {});
Val emit(Context& cx, ir::Op op, Inputs inputs, const Abstract& type, ir::Effects effects,
         Attributes attributes = {});

}  // namespace rushlight::frontend
