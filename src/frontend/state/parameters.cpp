#include "frontend/state/parameters.h"

namespace rushlight::frontend {
namespace {

/// As in `weight.to(device).float().contiguous().requires_grad_()`, with room to spare.
constexpr int kLongestChain = 8;

bool is_parameter(Context& cx, const ir::Value* value, bool only_new) {
  if (cx.new_parameters.contains(value)) return true;
  if (only_new || value->node == nullptr || value->node->op != ir::Op::Load) return false;
  const auto slot = cx.world.slot_values.find(static_cast<int>(value->node->get("slot").integer));
  const Staged* staged = slot != cx.world.slot_values.end() ? as<Staged>(slot->second) : nullptr;
  return staged != nullptr && staged->origin && has_type(staged->origin, known().parameter);
}

}  // namespace

Val as_parameter(Context& cx, const Val& tensor) {
  ir::Value* value = as<Staged>(tensor)->value;
  cx.new_parameters.insert(value);
  return make_staged(value, {.kinds = Kind::Tensor, .new_parameter = Answer::Yes});
}

ir::Value* parameter_behind(Context& cx, const Staged& tensor, bool only_new) {
  const ir::Node* node = tensor.value->node;
  for (int step = 0; step < kLongestChain && node != nullptr; ++step) {
    if (node->inputs.empty() || (node->op != ir::Op::Operator && !node->flag("inplace"))) break;
    if (is_parameter(cx, node->inputs[0], only_new)) return node->inputs[0];
    node = node->inputs[0]->node;
  }
  return nullptr;
}

}  // namespace rushlight::frontend
