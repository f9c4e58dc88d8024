#pragma once

#include "lowering/rules/rule.h"

// The indices that gathers and scatters share.

namespace rushlight::lowering {

/// Whether eager takes a tensor of these for positions or counts.
constexpr bool is_index_type(Element element) {
  return element == Element::Int32 || element == Element::Int64;
}

/// A tensor without the dimensions that it is only stretched over, and the places of those that are left.
struct Unstretched {
  Node* value;
  std::vector<int> axes;
};
Unstretched unstretched(Builder& b, Node* x);

/// Ints as int64s that are checked to be below `size`. Negative ones count from the end if they `may_wrap`,
/// and are an error otherwise. An expanded tensor is checked before it is expanded.
Node* positions_from(Tracer& tracer, Node* ints, Node* size, bool may_wrap);
/// The argument `name` as int64s, checked to be below `size` and not negative.
Node* checked_positions(const Call& call, std::string_view name, Node* size);
/// Indices that put the dimensions of `positions` in the place of `axis`. They all have one shape.
Nodes indices_along(Builder& b, const Node* source, int axis, Node* positions);
/// Those of `gather` and `scatter`.
Nodes element_indices(const Call& call);

}  // namespace rushlight::lowering
