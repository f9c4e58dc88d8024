// The normalising layers.

#include <limits>

#include "lowering/rules/folding.h"

namespace rushlight::lowering {
namespace {

Node* inverse_root(Builder& b, Node* x) { return b.div(b.like(x, 1), b.apply(Prim::Sqrt, {x})); }

/// The argument `name`, which must have the sizes of `x` at `axes`, stretched over `x`.
Node* parameter(const Call& call, std::string_view name, Node* x, const std::vector<int>& axes) {
  Node* value = call.read(name);
  require(value->element == x->element && value->shape.size() == axes.size(),
          "a parameter does not fit the input");
  for (size_t d = 0; d < axes.size(); ++d) call.tracer.unify(value->shape[d], x->shape[axes[d]]);
  return call.b.spread(value, x->shape, axes);
}

/// Applies the weight and the bias, each if it is there.
Node* scale_and_shift(const Call& call, Node* x, const std::vector<int>& axes) {
  if (call.has("weight")) x = call.b.mul(x, parameter(call, "weight", x, axes));
  return call.has("bias") ? call.b.add(x, parameter(call, "bias", x, axes)) : x;
}

std::vector<int> normalized_axes(const Call& call, Node* x) {
  const Nodes sizes = call.integers("normalized_shape");
  require(call["normalized_shape"].is_sequence() && !sizes.empty() && sizes.size() <= x->shape.size(),
          kUnknownForm);
  std::vector<int> axes;
  for (Node* size : sizes) {
    axes.push_back(x->rank() - static_cast<int>(sizes.size() - axes.size()));
    call.tracer.unify(size, x->shape[axes.back()]);
  }
  return axes;
}

Node* standardize(Builder& b, const Folding& folding, Node* x, Node* epsilon) {
  Node* centred = folding.centred(x);
  return b.mul(centred, folding.back(inverse_root(b, b.add(folding.mean(square(b, centred)), epsilon))));
}

Operand layer_norm(const Call& call) {
  Node* x = call.read_floats("input");
  const std::vector<int> axes = normalized_axes(call, x);
  return call.result(scale_and_shift(
      call, standardize(call.b, Folding(call, x->shape, axes), x, call.number("eps", x, 1e-5)), axes));
}

Operand rms_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(is_contiguous(b, *call.tensor("input")), "its input is not contiguous");
  const std::vector<int> axes = normalized_axes(call, x);
  const Folding folding(call, x->shape, axes);
  const double epsilon = x->element == Element::Float32 ? std::numeric_limits<float>::epsilon()
                                                        : std::numeric_limits<double>::epsilon();
  Node* scaled = b.mul(
      x, folding.back(inverse_root(b, b.add(folding.mean(square(b, x)), call.number("eps", x, epsilon)))));
  return call.result(call.has("weight") ? b.mul(scaled, parameter(call, "weight", x, axes)) : scaled);
}

Operand group_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(x->rank() >= 2 && is_contiguous(b, *call.tensor("input")), "its input is not contiguous");
  Shape grouped = x->shape;
  grouped.insert(grouped.begin() + 1, call.tracer.settle(call.integer("num_groups")));
  grouped[2] = call.tracer.settle(b.exact_quotient(x->shape[1], grouped[1]));
  call.tracer.unify(b.mul(grouped[1], grouped[2]), x->shape[1]);
  std::vector<int> axes = row_major_order(x->rank() + 1);
  axes.erase(axes.begin(), axes.begin() + 2);
  Node* normal =
      standardize(b, Folding(call, grouped, axes), b.reshape(x, grouped), call.number("eps", x, 1e-5));
  return call.result(scale_and_shift(call, b.reshape(normal, x->shape), {1}));
}

Operand instance_norm(const Call& call) {
  Node* x = call.read_floats("input");
  require(!call.has("running_mean") && !call.has("running_var") && call.flag("use_input_stats"),
          "it has running statistics");
  require(x->rank() > 2 && is_contiguous(call.b, *call.tensor("input")), "its input is not contiguous");
  std::vector<int> axes = row_major_order(x->rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  Node* normal = standardize(call.b, Folding(call, x->shape, axes), x, call.number("eps", x, 1e-5));
  return call.result(scale_and_shift(call, normal, {1}));
}

Operand batch_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(!call.flag("training"), "it updates its running statistics");
  require(x->rank() >= 2, kUnknownForm);
  const bool contiguous = is_contiguous(b, *call.tensor("input"));
  require(
      contiguous || (x->rank() == 4 && has_dense_strides(b, *call.tensor("input"), channels_last_order(4))),
      "its input is not contiguous");
  Node* channels = b.broadcast(b.like(x, 0), {x->shape[1]});
  Node* scale =
      inverse_root(b, b.add(parameter(call, "running_var", channels, {0}), call.number("eps", x, 1e-5)));
  if (call.has("weight")) scale = b.mul(scale, parameter(call, "weight", channels, {0}));
  require(!call.read("running_mean")->is_tracked() && !call.read("running_var")->is_tracked(),
          "its statistics require grad");
  // The mean is taken off first, so that a large one costs neither the result nor a gradient any digits.
  Node* scaled = b.mul(b.sub(x, parameter(call, "running_mean", x, {1})), b.spread(scale, x->shape, {1}));
  return call.result(call.has("bias") ? b.add(scaled, parameter(call, "bias", x, {1})) : scaled,
                     contiguous ? Order{} : channels_last_order(4));
}

}  // namespace

Rules norm_rules() {
  return in_working_type({
      {"layer_norm", "input normalized_shape weight? bias? eps? cudnn_enable?", layer_norm},
      {"rms_norm", "input normalized_shape weight? eps?", rms_norm},
      {"group_norm", "input num_groups weight? bias? eps? cudnn_enabled?", group_norm},
      {"batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled",
       batch_norm},
      {"instance_norm",
       "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled",
       instance_norm},
  });
}

}  // namespace rushlight::lowering
