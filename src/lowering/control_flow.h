#pragma once

#include "ir/graph.h"

// Questions about where control may go in the IR.

namespace rushlight::lowering {

template <class Test>
bool any_node(const ir::Region& region, const Test& test) {
  bool found = false;
  ir::walk(region, [&](const ir::Node& node) { found = found || test(node); });
  return found;
}

inline bool is_inside(const ir::Node& node, const ir::Region& region) {
  for (const ir::Node* each = &node; each != nullptr; each = each->parent->owner) {
    if (each->parent == &region) return true;
  }
  return false;
}

inline bool jumps_to(const ir::Region& region, const ir::Node* target) {
  return any_node(region, [&](const ir::Node& node) { return node.target == target; });
}

/// Whether control may go from `inner` to somewhere outside `outer`, other than by raising.
inline bool leaves(const ir::Region& inner, const ir::Region& outer) {
  return any_node(inner, [&](const ir::Node& node) {
    return node.op == ir::Op::Return || (node.target != nullptr && !is_inside(*node.target, outer));
  });
}

}  // namespace rushlight::lowering
