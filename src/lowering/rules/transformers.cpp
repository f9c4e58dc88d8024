// The fast paths that nn.MultiheadAttention and nn.TransformerEncoderLayer take in eval mode.

#include <cmath>

#include "lowering/rules/attention.h"

namespace rushlight::lowering {
namespace {

/// The scores, less those where the mask is not zero. Its type says which dimensions it has.
Node* masked(const Call& call, Node* scores) {
  Builder& b = call.b;
  const Shape& shape = scores->shape;
  Node* mask = call.read("mask");
  const int64_t type = b.fix(call.integer("mask_type"));
  const std::vector<int> axes = type == 0   ? std::vector{2, 3}
                                : type == 1 ? std::vector{0, 3}
                                            : row_major_order(4);
  require(type >= 0 && type <= 2 && mask->shape.size() == axes.size(), kUnknownForm);
  for (size_t d = 0; d < axes.size(); ++d) call.tracer.unify(mask->shape[d], shape[axes[d]]);
  Node* shown = b.eq(mask, b.like(mask, 0));
  // Eager gives NaNs for a row that is wholly masked.
  Node* sees = b.reduce(Prim::Or, shown, {mask->rank() - 1});
  call.leave_to_eager_unless(sees);
  Node* hidden = b.like(scores, -INFINITY);
  if (call.tracer.is_whole)
    hidden =
        b.where(b.spread(sees, mask->shape, row_major_order(mask->rank() - 1)), hidden, b.like(scores, NAN));
  return b.add(scores, b.spread(b.where(shown, b.like(scores, 0), hidden), shape, axes));
}

/// With `weights`, those are stored there too.
Operand self_attention(const Call& call, const Operand& input, Operand* weights = nullptr) {
  Builder& b = call.b;
  const Operators op{call.tracer};
  const auto is_tracked = [&](const Operand& one) {
    return one.tensor && call.tracer.read(*one.tensor)->is_tracked();
  };
  require(std::ranges::none_of(call.arguments, is_tracked), "its derivative is not decomposed");
  const Shape shape = tensor_of(input)->shape;
  require(shape.size() == 3 && call.has("qkv_bias") && call.has("proj_bias"), kUnknownForm);
  const int64_t width = b.fix(call.tracer.unify(shape[2], call.integer("embed_dim")));
  const int64_t heads = b.fix(call.integer("num_heads"));
  require(heads > 0 && width % heads == 0, kUnknownForm);
  const int64_t depth = width / heads;
  Node* all = call.tracer.read(*op("linear", input, call["qkv_weight"], call["qkv_bias"]).tensor);
  const Element element = all->element;
  all = b.cast(all, working_type(element));
  call.tracer.unify(all->shape[2], b.integer(3 * width));
  const auto part = [&](int64_t number) {
    IndexMap map = b.picking_map({0, 2, 3}, 4);
    map[2].offset = b.integer(number * width);
    map[2].steps[1] = b.integer(depth);
    return b.view(all, {shape[0], b.integer(heads), shape[1], b.integer(depth)}, map);
  };
  Node* scores = b.mul(b.matmul(part(0), b.transpose(part(1))), b.like(all, 1 / std::sqrt(depth)));
  if (call.has("mask")) scores = masked(call, scores);
  if (weights != nullptr)
    *weights = op("softmax", call.result(b.cast(scores, element)), Operand::of(b.integer(-1)));
  Node* mixed = b.cast(attend(b, scores, part(2), false), element);
  mixed = b.spread(mixed, {shape[0], shape[1], b.integer(heads), b.integer(depth)}, {0, 2, 1, 3});
  const Operand result = op("linear", call.result(b.reshape(mixed, {shape[0], shape[1], b.integer(width)})),
                            call["proj_weight"], call["proj_bias"]);
  call.tracer.unify(result.tensor->shape[2], shape[2]);
  return result;
}

Operand multi_head_attention(const Call& call) {
  require(call.tensor("query") == call.tensor("key") && call.tensor("key") == call.tensor("value"),
          kUnknownForm);
  // Most callers drop the weights, which are then not computed.
  Operand weights;
  const bool needs_weights = call.flag("need_weights", true);
  const Operand result = self_attention(call, call["query"], needs_weights ? &weights : nullptr);
  if (needs_weights && call.flag("average_attn_weights", true))
    weights = Operators{call.tracer}("mean", weights, Operand::of(call.b.integer(1)));
  return Operand::tuple({result, weights});
}

Operand encoder_layer(const Call& call) {
  const Operators op{call.tracer};
  const auto norm = [&](const Operand& x, std::string_view weight, std::string_view bias) {
    return op("layer_norm", x, Operand::tuple({call["embed_dim"]}), call[weight], call[bias], call["eps"]);
  };
  const auto feed_forward = [&](const Operand& x) {
    const Operand hidden = op(call.flag("use_gelu") ? "gelu" : "relu",
                              op("linear", x, call["ffn_weight_1"], call["ffn_bias_1"]));
    return op("linear", hidden, call["ffn_weight_2"], call["ffn_bias_2"]);
  };
  Operand x = call["src"];
  if (call.flag("norm_first")) {
    x = op("add", self_attention(call, norm(x, "norm_weight_1", "norm_bias_1")), x);
    return op("add", feed_forward(norm(x, "norm_weight_2", "norm_bias_2")), x);
  }
  x = norm(op("add", self_attention(call, x), x), "norm_weight_1", "norm_bias_1");
  return norm(op("add", feed_forward(x), x), "norm_weight_2", "norm_bias_2");
}

}  // namespace

Rules transformer_rules() {
  return {
      {"_native_multi_head_attention",
       "query key value embed_dim num_heads qkv_weight qkv_bias proj_weight proj_bias mask? need_weights? "
       "average_attn_weights? mask_type?",
       multi_head_attention},
      {"_transformer_encoder_layer_fwd",
       "src embed_dim num_heads qkv_weight qkv_bias proj_weight proj_bias use_gelu norm_first eps "
       "norm_weight_1 "
       "norm_bias_1 norm_weight_2 norm_bias_2 ffn_weight_1 ffn_bias_1 ffn_weight_2 ffn_bias_2 mask? "
       "mask_type?",
       encoder_layer},
  };
}

}  // namespace rushlight::lowering
