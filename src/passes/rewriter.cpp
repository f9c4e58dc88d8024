#include "passes/rewriter.h"

#include "ir/builder.h"

namespace rushlight::passes {
namespace {

using ir::Kind;
using ir::Op;

/// The kinds that the verifier lets input `index` have.
ir::Type accepted_type(const ir::Module& module, const ir::Node& node, size_t index) {
  const ir::Type everything = ir::Type::any() | Kind::Unbound;
  switch (node.op) {
    case Op::If:
    case Op::Not:
      return Kind::Bool;
    case Op::Raise:
      return Kind::Object;
    case Op::Apply:
      return index == 0 ? Kind::Function : everything;
    case Op::Loop:
      return node.regions[0]->parameters[index]->type;
    case Op::Exit:
      return node.target->outputs[index]->type;
    case Op::Repeat:
      return node.target->regions[0]->parameters[index]->type;
    case Op::Store:
      return module.slots[node.get("slot").integer].type;
    case Op::Call:
    case Op::Closure:
      return module.find_function(node.get("callee").text)->body->parameters[index]->type;
    default:
      return everything;
  }
}

}  // namespace

void Rewriter::replace(const ir::Value* original, ir::Value* replacement) {
  replacements_.resize(module_->arena.value_count());
  replacements_[original->id] = replacement;
  changed_ = true;
}

void Rewriter::update(ir::Node& node) {
  for (ir::Value*& input : node.inputs) {
    while (std::cmp_less(input->id, replacements_.size()) && replacements_[input->id] != nullptr)
      input = replacements_[input->id];
  }
}

bool Rewriter::finish() {
  if (!changed_) return false;
  for (const ir::Function& function : module_->functions) finish(*function.body);
  return true;
}

void Rewriter::finish(ir::Region& region) {
  for (ir::Node* node : std::exchange(region.nodes, {})) {
    update(*node);
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      const ir::Type type = node->inputs[index]->type;
      if (type.never() || type.may_be(accepted_type(*module_, *node, index))) continue;
      node->inputs[index] = ir::Builder(module_->arena, &region).value(Op::Undefined, {}, {});
    }
    for (ir::Region* inner : node->regions) finish(*inner);
    region.nodes.push_back(node);
  }
}

}  // namespace rushlight::passes
