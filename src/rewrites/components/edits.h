#pragma once

#include <ranges>

#include "primitives/node.h"

namespace rushlight::primitives::components {

/// Changes to nodes and bodies that can be taken back. New nodes are left for `remove_dead_code`.
class Edits {
 public:
  void set(Node*& place, Node* value) {
    if (place != value) places_.emplace_back(&place, std::exchange(place, value));
  }
  void set(Body& body, Nodes nodes) {
    bodies_.emplace_back(&body, std::exchange(body.nodes, std::move(nodes)));
  }

  void undo() {
    for (const auto& [place, old] : std::views::reverse(places_)) *place = old;
    for (const auto& [body, old] : std::views::reverse(bodies_)) body->nodes = old;
  }

 private:
  std::vector<std::pair<Node**, Node*>> places_;
  std::vector<std::pair<Body*, Nodes>> bodies_;
};

}  // namespace rushlight::primitives::components
