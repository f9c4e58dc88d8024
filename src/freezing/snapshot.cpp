#include "freezing/snapshot.h"

#include <algorithm>

#include "interpreter/evaluate.h"
#include "operators/table.h"
#include "passes/rewriter.h"

namespace rushlight::freezing {

using ir::Kind;
using ir::Op;

at::Tensor Snapshot::constant_tensor(const ir::Value* value) const {
  if (value == nullptr || !passes::is_made_by(value, Op::Load)) return {};
  const int64_t slot = value->node->get("slot").integer;
  return module->slots[slot].constant && slots[slot].is(Kind::Tensor) ? slots[slot].as_tensor()
                                                                      : at::Tensor();
}

ir::Value* Snapshot::add_constant(ir::Builder& builder, std::string name, at::Tensor tensor) {
  module->slots.push_back({std::move(name), Kind::Tensor, true});
  slots.push_back(runtime::Value::of_tensor(std::move(tensor)));
  return builder.load(slots.size() - 1, Kind::Tensor);
}

std::string Snapshot::slot_name(const ir::Value* value) const {
  return module->slots[value->node->get("slot").integer].name;
}

Uses find_uses(const ir::Module& module) {
  Uses uses;
  for_each_node(module, [&](ir::Node& node) {
    for (const ir::Value* input : node.inputs) uses[input].push_back(&node);
  });
  return uses;
}

bool reads_only_metadata(const ir::Node& node) {
  return node.op == Op::IsKind || node.op == Op::Len || operators::row_of(node).reads_only_metadata();
}

std::string_view aten_name(const ir::Node& node) { return operators::aten_name(node.kind()); }

bool may_pass_out(const ir::Node& node) {
  const std::vector<std::string> keywords = names_in(node, "keywords");
  // An overload that is named may have other names for its results, as `max.dim_max` does.
  const bool writes_by_overload =
      node.find("overload") != nullptr && (node.effects & ir::kWrites) != 0 && !keywords.empty();
  return writes_by_overload || std::ranges::count(keywords, "out") > 0;
}

std::optional<Arguments> Arguments::of(const ir::Node& node) {
  if (node.op != Op::Operator || node.find("spread") != nullptr) return std::nullopt;
  std::vector<runtime::Form> forms;
  for (const ir::Value* input : node.inputs) {
    if (const ir::Literal* literal = passes::constant_of(input)) {
      forms.push_back(runtime::form_of(runtime::Value::of_literal(*literal)));
    } else if (forms.empty() || input->type.is(Kind::Tensor | Kind::None)) {
      forms.push_back(runtime::Form::Tensor);
    } else if (input->type.is(Kind::Bool)) {
      forms.push_back(runtime::Form::Bool);
    } else {
      return std::nullopt;
    }
  }
  std::optional<runtime::BoundCall> call = runtime::bind_overload(node, forms);
  return call ? std::optional(Arguments(node, std::move(*call))) : std::nullopt;
}

ir::Value* Arguments::value(std::string_view name) const {
  const runtime::BoundArgument* argument = call_.find(name);
  return argument != nullptr && argument->positions.size() == 1 ? node_->inputs[argument->positions[0]]
                                                                : nullptr;
}

std::optional<ir::Literal> Arguments::literal(std::string_view name) const {
  const runtime::BoundArgument* argument = call_.find(name);
  if (argument != nullptr && argument->positions.empty()) return runtime::to_literal(argument->default_value);
  const ir::Literal* literal = value(name) != nullptr ? passes::constant_of(value(name)) : nullptr;
  return literal != nullptr ? std::optional(*literal) : std::nullopt;
}

}  // namespace rushlight::freezing
