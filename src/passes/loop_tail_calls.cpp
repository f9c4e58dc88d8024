#include "passes/loop_tail_calls.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/opaque.h"

namespace rushlight::passes {
namespace {

using ir::Op;

/// Whether nothing is left to do after the node but to return its outputs.
bool is_last(const ir::Node& node) {
  const ir::Region& region = *node.parent;
  if (region.nodes.end()[-2] != &node || region.terminator()->inputs != node.outputs) return false;
  // A handler would have to see what the call raises.
  for (const ir::Node* outer = region.owner; outer != nullptr; outer = outer->parent->owner) {
    if (outer->op == Op::Try) return false;
  }
  const ir::Node& end = *region.terminator();
  return end.op == Op::Return || (end.op == Op::Exit && is_last(*end.target));
}

void make_loop(ir::Arena& arena, ir::Function& function, const std::vector<ir::Node*>& calls) {
  ir::Region* turn = std::exchange(function.body, arena.make_region());
  for (const ir::Value* parameter : turn->parameters)
    arena.add_parameter(function.body, parameter->type)->name = parameter->name;
  ir::Builder builder(arena, function.body, calls[0]->location);
  ir::Node* loop = builder.node(Op::Loop, function.body->parameters);
  loop->regions = {turn};
  turn->owner = loop;
  builder.node(Op::Raise, {builder.value(Op::Undefined, {}, {})});
  for (ir::Node* call : calls) {
    ir::Region* region = call->parent;
    region->nodes.resize(region->nodes.size() - 2);
    ir::Builder(arena, region, call->location).repeat(loop, call->inputs);
  }
}

}  // namespace

bool loop_tail_calls(ir::Module& module) {
  bool changed = false;
  for (ir::Function& function : module.functions) {
    std::vector<ir::Node*> calls;
    ir::walk(*function.body, [&](ir::Node& node) {
      if (node.op == Op::Call && node.get("callee").text == function.name && !ir::is_opaque(node) &&
          is_last(node))
        calls.push_back(&node);
    });
    if (!calls.empty()) make_loop(module.arena, function, calls);
    changed |= !calls.empty();
  }
  return changed;
}

}  // namespace rushlight::passes
