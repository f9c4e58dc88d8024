#pragma once

#include "primitives/builder.h"

namespace rushlight::primitives {

/// Puts the nodes that `build` makes before another, in any body of a finished program.
inline void insert_before(Program& program, const Node& next, const std::function<void(Builder&)>& build) {
  Nodes& main = program.main.nodes;
  const size_t count = main.size();
  Builder b(program);
  build(b);
  const Nodes built(main.begin() + static_cast<ptrdiff_t>(count), main.end());
  main.resize(count);
  for (Node* node : built) node->parent = next.parent;
  Nodes& nodes = next.parent->nodes;
  nodes.insert(std::ranges::find(nodes, &next), built.begin(), built.end());
}

}  // namespace rushlight::primitives
