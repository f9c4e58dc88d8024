#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "aten/overloads.h"
#include "ir/builder.h"

// What the steps of freezing work on, and the questions that they share.

namespace rushlight::freezing {

struct Snapshot {
  std::unique_ptr<ir::Module> module;
  /// A value for each slot.
  std::vector<runtime::Value> slots;

  /// The tensor that `value` loads from a constant slot, or else an undefined one.
  at::Tensor constant_tensor(const ir::Value* value) const;
  /// Loads `tensor` from a new constant slot.
  ir::Value* add_constant(ir::Builder& builder, std::string name, at::Tensor tensor);
  /// The name of the slot that `value` loads.
  std::string slot_name(const ir::Value* value) const;
};

template <class Visit>
void for_each_node(const ir::Module& module, const Visit& visit) {
  for (const ir::Function& function : module.functions) ir::walk(*function.body, visit);
}

/// Makes each region anew, in program order. `visit(node, builder)` may emit nodes, which go before `node`.
template <class Visit>
void rebuild(ir::Module& module, ir::Region& region, const Visit& visit) {
  for (ir::Node* node : std::exchange(region.nodes, {})) {
    ir::Builder builder(module.arena, &region, node->location);
    visit(*node, builder);
    for (ir::Region* inner : node->regions) rebuild(module, *inner, visit);
    region.nodes.push_back(node);
  }
}

template <class Visit>
void rebuild(ir::Module& module, const Visit& visit) {
  for (const ir::Function& function : module.functions) rebuild(module, *function.body, visit);
}

using Uses = std::unordered_map<const ir::Value*, std::vector<ir::Node*>>;
Uses find_uses(const ir::Module& module);

/// Whether the node reads only the sizes, dtype or device of its input.
bool reads_only_metadata(const ir::Node& node);

/// The name without its namespace for an operator of ATen, and otherwise empty.
std::string_view aten_name(const ir::Node& node);

/// Whether the call may give tensors to write its results to, of which an operator's row says nothing.
bool may_pass_out(const ir::Node& node);

/// The arguments of an operator node by their names in its schema.
class Arguments {
 public:
  /// Empty unless the overload is certain. The first input is taken to be a tensor.
  static std::optional<Arguments> of(const ir::Node& node);

  /// Null for a default.
  ir::Value* value(std::string_view name) const;
  /// A constant argument or a default.
  std::optional<ir::Literal> literal(std::string_view name) const;
  bool is_none(std::string_view name) const { return literal(name) == ir::Literal(); }

 private:
  Arguments(const ir::Node& node, runtime::BoundCall call) : node_(&node), call_(std::move(call)) {}

  const ir::Node* node_;
  runtime::BoundCall call_;
};

}  // namespace rushlight::freezing
