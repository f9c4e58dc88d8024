#include "ir/cloner.h"

namespace rushlight::ir {

Value* Cloner::lookup(Value* original) const {
  const auto found = values_.find(original);
  return found == values_.end() ? original : found->second;
}

Node* Cloner::copy(const Node& node) {
  Node* result = arena_->make_node(node.op, node.inputs);
  for (Value*& input : result->inputs) input = lookup(input);
  result->operator_name = node.operator_name;
  result->attributes = node.attributes;
  result->effects = node.effects;
  result->location = node.location;
  if (node.target != nullptr) {
    const auto found = targets_.find(node.target);
    result->target = found == targets_.end() ? node.target : found->second;
  }
  if (!node.regions.empty()) targets_[&node] = result;
  for (size_t index = 0; index < node.regions.size(); ++index)
    copy(*node.regions[index], result->regions[index]);
  for (const Value* output : node.outputs) {
    Value* value = arena_->add_output(result, output->type);
    value->name = output->name;
    bind(output, value);
  }
  return result;
}

void Cloner::copy(const Region& from, Region* to) {
  for (const Value* parameter : from.parameters) {
    Value* value = arena_->add_parameter(to, parameter->type);
    value->name = parameter->name;
    bind(parameter, value);
  }
  for (const Node* node : from.nodes) append(to, copy(*node));
}

}  // namespace rushlight::ir
