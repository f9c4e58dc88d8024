#include "frontend/state/nodes.h"

#include "frontend/state/locations.h"

namespace rushlight::frontend {

Attributes object_attributes(const std::string& type, std::vector<ir::Literal> fields) {
  Attributes attributes = named("class", type);
  attributes.emplace_back("fields", ir::Literal::of_tuple(std::move(fields)));
  return attributes;
}

ir::Node* make_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes) {
  ir::Node* node = cx.module.arena.make_node(op, std::move(inputs));
  node->effects = effects;
  node->attributes = std::move(attributes);
  node->location = current_location(cx);
  ++cx.budget.nodes;
  return node;
}

}  // namespace rushlight::frontend
