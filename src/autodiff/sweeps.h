#pragma once

#include <map>
#include <set>

#include "autodiff/custom.h"

// Walks over tracked nodes.

namespace rushlight::autodiff {

/// Nodes, each with a tangent or a cotangent.
using Seeds = std::vector<std::pair<Node*, Node*>>;

/// The tracked nodes that these depend on, themselves included, each after its operands.
Nodes ancestors(const Nodes& roots);
/// Those of them that depend on one of `sources`, or are one.
Nodes between(const Nodes& sources, const Nodes& roots);

/// Forward mode. Null where an output does not depend on the seeds.
Node* push_forward(Builder& b, const Seeds& tangents, Node* output);
/// The same for several outputs, or for what else a sweep forwards may carry.
Nodes push_all(Builder& b, const Seeds& seeds, const Nodes& outputs, Carrying carrying);
/// Reverse mode. Null where the seeds do not depend on an input.
Nodes pull_back(Builder& b, const Seeds& cotangents, const Nodes& inputs, bool keeps_graph);

/// `node`, as it would be had these Tracks never been made.
Node* forget(Builder& b, const Nodes& variables, Node* node);

}  // namespace rushlight::autodiff
