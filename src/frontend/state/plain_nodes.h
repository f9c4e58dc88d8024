#pragma once

#include "frontend/state/nodes.h"

namespace rushlight::frontend {

// Nodes that need no guard, since they cannot raise or they end the path. emit.h adds any other.

/// Appends a node with no outputs yet.
ir::Node* append_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes = {});

/// A pure node that stands in no region. `finish` puts a copy wherever it is used.
ir::Value* floating(Context& cx, ir::Op op, Inputs inputs, ir::Type type, Attributes attributes = {});
ir::Value* constant(Context& cx, ir::Literal literal);
/// A selector is no value of the program. Where a use has not asked which option it is, none can be kept.
void require_no_choices(Context& cx, const Inputs& inputs);

}  // namespace rushlight::frontend
