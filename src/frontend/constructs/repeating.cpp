#include "frontend/constructs/repeating.h"

#include <span>
#include <string_view>
#include <unordered_set>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/library_calls.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

/// Autograd saves a tensor for each of these.
constexpr std::string_view kSaving =
    " batch_norm instance_norm layer_norm group_norm linear matmul mm bmm einsum conv1d conv2d conv3d relu "
    "relu_ gelu silu tanh sigmoid softmax exp log sin cos sqrt pow square ";
/// These may give the memory of their first operand.
constexpr std::string_view kViews =
    " chunk contiguous detach diagonal expand flatten narrow permute reshape select split squeeze t to "
    "transpose type_as unbind unflatten unsqueeze view view_as ";

/// Its place among the inputs of `batch_norm` and `instance_norm`.
constexpr size_t kRunningMean = 3;

bool is_operator_among(const ir::Node& node, std::string_view names) {
  const std::string_view name = node.kind().substr(node.kind().rfind(':') + 1);
  return node.op == Op::Operator && names.find(" " + std::string(name) + " ") != std::string_view::npos;
}

bool writes_first_input(const ir::Node& node) {
  if ((node.effects & ir::kWrites) == 0 || node.inputs.empty()) return false;
  if (node.op == Op::Operator) return node.kind().ends_with('_');
  return node.flag("inplace") || node.op == Op::SetItem || node.op == Op::DelItem || node.op == Op::SetAttr ||
         node.op == Op::Method;
}

/// Whether it is the module's state, or a part or a view of that.
bool is_state(const ir::Value* value) {
  const ir::Node* node = value->node;
  if (node == nullptr || node->inputs.empty()) return node != nullptr && node->op == Op::Load;
  const bool is_part = node->op == Op::GetItem || node->op == Op::GetAttr || node->op == Op::Unpack ||
                       is_operator_among(*node, kViews) || writes_first_input(*node);
  return is_part && is_state(node->inputs[0]);
}

/// Whether a store's value is computed from the slot's last one. Any other stores the same again.
bool accumulates(const ir::Node& store) {
  const ir::Node* source = store.inputs[0]->node;
  if (source != nullptr && is_operator_among(*source, " to type_as ")) return false;
  std::unordered_set<const ir::Node*> seen;
  for (std::vector<const ir::Node*> pending = {source}; !pending.empty();) {
    const ir::Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (node->op == Op::Load && node->get("slot") == store.get("slot")) return true;
    for (const ir::Value* input : node->inputs) pending.push_back(input->node);
    for (const ir::Region* region : node->regions)
      pending.insert(pending.end(), region->nodes.begin(), region->nodes.end());
  }
  return false;
}

struct Effects {
  void note(const ir::Node& node) {
    const bool updates_statistics = is_operator_among(node, " batch_norm instance_norm ") &&
                                    node.inputs.size() > kRunningMean &&
                                    node.inputs[kRunningMean]->type != ir::Kind::None;
    const bool changes =
        node.op == Op::Store ? accumulates(node) : writes_first_input(node) && is_state(node.inputs[0]);
    changes_state |= changes || updates_statistics;
    changes_state_last =
        changes || (changes_state_last && node.op != Op::MatMul && !is_operator_among(node, kSaving));
    // Effects do not tell a draw from another write, so any but the commonest counts.
    draws |= node.op == Op::Operator && (node.effects & ir::kWrites) != 0 && !updates_statistics &&
             !is_operator_among(node, " add_ sub_ mul_ div_ copy_ relu_ hardtanh_ leaky_relu_ silu_ ");
  }

  bool changes_state = false;
  bool changes_state_last = false;
  bool draws = false;
};

}  // namespace

Val call_and_foresee_repeating(Context& cx, const Val& function) {
  const Val state = call_builtin(cx, "torch.get_rng_state", {});
  // So that it goes when nothing uses it, which is nearly always.
  as<Staged>(state)->value->node->effects &= ~ir::kRaises;
  const Mark start = cx.flow.mark();
  const Val result = call(cx, function, {});
  Effects effects;
  for (const ir::Node* node : std::span(start.region->nodes).subspan(start.nodes)) {
    effects.note(*node);
    for (const ir::Region* region : node->regions)
      ir::walk(*region, [&](const ir::Node& inner) { effects.note(inner); });
  }
  return py::make_tuple(result, effects.changes_state, effects.changes_state_last, effects.draws, state);
}

}  // namespace rushlight::frontend
