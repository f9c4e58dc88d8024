#include "placement/lifetimes.h"

#include <algorithm>

namespace rushlight::runtime::placement {

Lifetimes::Lifetimes(const ir::Module& module) : values_(module.arena.value_count()) {
  for (const ir::Function& function : module.functions) {
    number(*function.body);
    ir::walk(*function.body, [&](const ir::Node& node) {
      for (const ir::Value* input : node.inputs) {
        Extent& extent = values_[input->id].second;
        extent.last = std::max(extent.last, position(node));
        // A loop that uses a value from outside needs it on every turn.
        const ir::Region* home = input->node != nullptr ? input->node->parent : input->region;
        for (const ir::Region* region = node.parent; region != home; region = region->owner->parent) {
          if (region->owner->op == ir::Op::Loop)
            extent.last = std::max(extent.last, extents_[region->owner].last);
        }
      }
    });
  }
}

void Lifetimes::number(const ir::Region& region) {
  for (const ir::Value* parameter : region.parameters)
    values_[parameter->id] = {parameter, {.first = count_}};
  for (const ir::Node* node : region.nodes) {
    const int first = count_++;
    for (const ir::Region* inner : node->regions) number(*inner);
    extents_[node] = {first, count_ - 1};
    for (const ir::Value* output : node->outputs) values_[output->id] = {output, {.first = count_}};
  }
}

std::vector<const ir::Value*> Lifetimes::live_after(const ir::Node& node) const {
  const int here = position(node);
  std::vector<const ir::Value*> live;
  for (const auto& [value, extent] : values_) {
    if (extent.first <= here && here < extent.last) live.push_back(value);
  }
  return live;
}

}  // namespace rushlight::runtime::placement
