#include "freezing/exposure.h"

#include <algorithm>

#include "freezing/snapshot.h"
#include "ir/opaque.h"

namespace rushlight::freezing {
namespace {

using ir::Kind;
using ir::Op;

/// Operators that change no input and return new memory. Schemas cannot be trusted to say so: `dropout`
/// and `type_as` may return their input. One that is missing here only keeps a weight from being constant.
bool makes_new_tensor(const ir::Node& node) {
  static const std::unordered_set<std::string_view> kNames = {"_weight_norm",
                                                              "abs",
                                                              "add",
                                                              "addcdiv",
                                                              "addcmul",
                                                              "addmm",
                                                              "addmv",
                                                              "baddbmm",
                                                              "bilinear",
                                                              "bmm",
                                                              "cat",
                                                              "clamp",
                                                              "clone",
                                                              "conv1d",
                                                              "conv2d",
                                                              "conv3d",
                                                              "conv_transpose1d",
                                                              "conv_transpose2d",
                                                              "conv_transpose3d",
                                                              "convolution",
                                                              "cos",
                                                              "div",
                                                              "dot",
                                                              "embedding",
                                                              "exp",
                                                              "gather",
                                                              "gelu",
                                                              "group_norm",
                                                              "gru",
                                                              "gru_cell",
                                                              "index_select",
                                                              "layer_norm",
                                                              "linear",
                                                              "log",
                                                              "log_softmax",
                                                              "lstm",
                                                              "lstm_cell",
                                                              "masked_fill",
                                                              "matmul",
                                                              "maximum",
                                                              "mean",
                                                              "minimum",
                                                              "mm",
                                                              "mul",
                                                              "mv",
                                                              "neg",
                                                              "pow",
                                                              "prelu",
                                                              "relu",
                                                              "repeat",
                                                              "rms_norm",
                                                              "rnn_relu",
                                                              "rnn_relu_cell",
                                                              "rnn_tanh",
                                                              "rnn_tanh_cell",
                                                              "rsqrt",
                                                              "rsub",
                                                              "scaled_dot_product_attention",
                                                              "sigmoid",
                                                              "sin",
                                                              "softmax",
                                                              "softplus",
                                                              "sqrt",
                                                              "stack",
                                                              "sub",
                                                              "sum",
                                                              "tanh",
                                                              "where",
                                                              "_native_multi_head_attention",
                                                              "_transformer_encoder_layer_fwd"};
  if (ir::is_binary_arithmetic(node.op)) {
    const bool on_tensor = node.inputs[0]->type.is(Kind::Tensor) || node.inputs[1]->type.is(Kind::Tensor);
    return on_tensor && !node.flag("inplace");
  }
  if (node.op == Op::Neg || node.op == Op::Invert || ir::is_comparison(node.op)) return true;
  if (has_keyword(node, "out")) return false;
  if (aten_name(node) == "batch_norm") {
    const std::optional<Arguments> arguments = Arguments::of(node);
    return arguments && arguments->literal("training") == ir::Literal::of_bool(false);
  }
  return kNames.contains(aten_name(node));
}

/// Whether the node changes its first input, and at most copies from the others.
bool changes_only_first(const ir::Node& node) {
  if (node.inputs.empty() || !node.inputs[0]->type.is(Kind::Tensor)) return false;
  if (node.op == Op::SetItem || ir::is_binary_arithmetic(node.op)) return true;
  const std::string_view name = aten_name(node);
  const ir::Literal* keywords = node.find("keywords");
  const bool first_is_positional = keywords == nullptr || keywords->items.size() < node.inputs.size();
  return name.ends_with('_') && !name.starts_with('_') && name != "set_" && first_is_positional;
}

bool hands_out_inputs(Op op) {
  return op == Op::Return || op == Op::Raise || op == Op::Call || op == Op::Apply || op == Op::Closure;
}

}  // namespace

std::unordered_set<const ir::Value*> find_exposed(const ir::Module& module) {
  // What each value may be, view or contain.
  std::unordered_map<const ir::Value*, std::vector<const ir::Value*>> origins;
  std::vector<const ir::Value*> pending;
  for_each_node(module, [&](const ir::Node& node) {
    if (node.op == Op::Loop || node.target != nullptr) {
      const ir::Node& receiver = node.op == Op::Loop ? node : *node.target;
      const auto& to = node.op == Op::Exit ? receiver.outputs : receiver.regions[0]->parameters;
      for (size_t index = 0; index < to.size(); ++index) origins[to[index]].push_back(node.inputs[index]);
      return;
    }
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
