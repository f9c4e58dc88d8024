#include "freezing/exposure.h"

#include <algorithm>
#include <map>

#include "freezing/snapshot.h"
#include "ir/opaque.h"
#include "operators/table.h"

namespace rushlight::freezing {
namespace {

using ir::Kind;
using ir::Op;

/// Whether the node changes no input and returns new memory. Not knowing only keeps a weight variable.
bool makes_new_tensor(const ir::Node& node) {
  if (ir::is_binary_arithmetic(node.op)) {
    const bool on_tensor = node.inputs[0]->type.is(Kind::Tensor) || node.inputs[1]->type.is(Kind::Tensor);
    return on_tensor && !node.flag("inplace");
  }
  if (node.op == Op::Neg || node.op == Op::Invert || ir::is_comparison(node.op)) return true;
  if (aten_name(node) == "einsum" && node.inputs.size() == 2 && node.inputs[1]->node != nullptr) {
    const ir::Node& operands = *node.inputs[1]->node;
    return (operands.op == Op::MakeTuple || operands.op == Op::MakeList) && operands.inputs.size() > 1;
  }
  const operators::Row row = operators::row_of(node);
  if (row.result != operators::Result::New || may_pass_out(node)) return false;
  if (!row.has(operators::kUpdatesInTraining)) return true;
  const std::optional<Arguments> arguments = Arguments::of(node);
  return arguments && arguments->literal("training") == ir::Literal::of_bool(false);
}

/// Whether the node changes its first input, and at most copies from the others.
bool changes_only_first(const ir::Node& node) {
  if (node.inputs.empty() || !node.inputs[0]->type.is(Kind::Tensor)) return false;
  if (node.op == Op::SetItem || ir::is_binary_arithmetic(node.op)) return true;
  const ir::Literal* keywords = node.find("keywords");
  const bool first_is_positional = keywords == nullptr || keywords->items.size() < node.inputs.size();
  return operators::row_of(node).result == operators::Result::First && first_is_positional;
}

bool hands_out_inputs(Op op) {
  return op == Op::Return || op == Op::Raise || op == Op::Call || op == Op::Apply || op == Op::Closure;
}

/// The returns of the functions that only plain calls enter, by function.
std::map<std::string, std::vector<const ir::Node*>> find_inner_returns(const ir::Module& module) {
  std::map<std::string, std::vector<const ir::Node*>> returns;
  for (const ir::Function& function : module.functions) {
    std::vector<const ir::Node*>& own = returns[function.name];
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op == Op::Return) own.push_back(&node);
    });
  }
  for (const ir::Method& method : module.methods) returns.erase(method.function);
  for_each_node(module, [&](const ir::Node& node) {
    if (node.op == Op::Closure || ir::is_opaque(node)) returns.erase(node.get("callee").text);
  });
  return returns;
}

}  // namespace

std::unordered_set<const ir::Value*> find_exposed(const ir::Module& module, bool gathers_copy) {
  // What each value may be, view or contain.
  std::unordered_map<const ir::Value*, std::vector<const ir::Value*>> origins;
  std::vector<const ir::Value*> pending;
  const auto pass = [&](const std::vector<ir::Value*>& from, const std::vector<ir::Value*>& to) {
    for (size_t index = 0; index < to.size(); ++index) origins[to[index]].push_back(from[index]);
  };
  const auto inner_returns = find_inner_returns(module);
  std::unordered_set<const ir::Node*> go_to_callers;
  for (const auto& [name, returns] : inner_returns) go_to_callers.insert(returns.begin(), returns.end());
  for_each_node(module, [&](const ir::Node& node) {
    if (node.op == Op::Call && inner_returns.contains(node.get("callee").text)) {
      pass(node.inputs, module.find_function(node.get("callee").text)->body->parameters);
      for (const ir::Node* exit : inner_returns.at(node.get("callee").text)) pass(exit->inputs, node.outputs);
      return;
    }
    if (node.op == Op::Loop || node.target != nullptr) {
      const ir::Node& receiver = node.op == Op::Loop ? node : *node.target;
      return pass(node.inputs, node.op == Op::Exit ? receiver.outputs : receiver.regions[0]->parameters);
    }
    const bool gathers = node.op == Op::GetItem && node.inputs[0]->type.is(Kind::Tensor) &&
                         node.inputs[1]->type.is(Kind::Tensor);
    if (go_to_callers.contains(&node) || (gathers && gathers_copy)) return;
    if (node.inputs.empty() || node.op == Op::If || reads_only_metadata(node) || makes_new_tensor(node))
      return;
    std::span<ir::Value* const> reached = node.inputs;
    if (changes_only_first(node)) reached = reached.first(1);
    if (ir::is_opaque(node)) {
      // Its body reads the state from the slots, where what it does with it can be seen.
      const ir::OpaqueInputs inputs(node);
      reached = reached.first(inputs.captures.size() + inputs.arguments.size());
    }
    for (const ir::Value* output : node.outputs) origins[output].assign(reached.begin(), reached.end());
    if ((node.effects & ir::kWrites) != 0 || hands_out_inputs(node.op))
      pending.insert(pending.end(), reached.begin(), reached.end());
  });

  std::unordered_set<const ir::Value*> exposed;
  while (!pending.empty()) {
    const ir::Value* value = pending.back();
    pending.pop_back();
    if (!value->type.may_be(ir::kMutable | Kind::Tuple | Kind::Slice | Kind::Function) ||
        !exposed.insert(value).second)
      continue;
    pending.insert(pending.end(), origins[value].begin(), origins[value].end());
  }
  return exposed;
}

}  // namespace rushlight::freezing
