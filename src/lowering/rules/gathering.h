#pragma once

#include "lowering/rules/rule.h"

// The indices that gathers and scatters share.

namespace rushlight::lowering {

/// The argument `name` as int64s, checked to be below `size` and not negative.
Node* checked_positions(const Call& call, std::string_view name, Node* size);
/// Indices that put the dimensions of `positions` in the place of `axis`. They all have one shape.
Nodes indices_along(Builder& b, const Node* source, int axis, Node* positions);
/// Those of `gather` and `scatter`.
Nodes element_indices(const Call& call);

}  // namespace rushlight::lowering
