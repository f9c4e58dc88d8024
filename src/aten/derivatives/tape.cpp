// Derivatives of what autograd has recorded, by libtorch's engine.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ops/eye.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "aten/levels.h"
#include "aten/tensor_arguments.h"
#include "values/host.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

struct Sweep {
  bool retain_graph = false;
  bool create_graph = false;
  /// An output that does not require grad is passed over, and is no error.
  bool lenient = false;
};

bool requires_grad(const Tensor& tensor) {
  return (in_rows() ? physical(tensor).first : tensor).requires_grad();
}

/// Fills in the cotangent of a scalar, and checks the others.
Tensor cotangent_for(const Tensor& output, const Tensor& given) {
  if (!given.defined()) {
    if (output.numel() != 1) raise("RuntimeError", "grad can be implicitly created only for scalar outputs");
    if (!output.is_floating_point())
      raise("RuntimeError", "grad can be implicitly created only for real scalar outputs");
    return at::ones_like(output);
  }
  if (given.sizes() != output.sizes()) {
    raise("RuntimeError", c10::str("Mismatch in shape: grad_output has a shape of ", given.sizes(),
                                   " and its output has a shape of ", output.sizes()));
  }
  return given;
}

/// The rows are independent, so one sweep over all of them gives each its own gradient.
Tensors pull_back_rows(Tensors outputs, const Tensors& inputs, Tensors cotangents, Sweep sweep) {
  for (Tensor& cotangent : cotangents) cotangent = remove_batch(cotangent);
  {
    const c10::AutoGradMode recording(true);
    for (Tensor& output : outputs) output = remove_batch(output);
  }
  Tensors wholes;
  for (const Tensor& input : inputs) {
    if (!physical(input).second) raise("RuntimeError", "the rows share the tensor that is differentiated");
    wholes.push_back(physical(input).first);
  }
  Tensors gradients =
      torch::autograd::grad(outputs, wholes, cotangents, sweep.retain_graph, sweep.create_graph, true);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (gradients[i].defined())
      gradients[i] = add_batch(gradients[i], physical(inputs[i]).second.value_or(0));
  }
  return gradients;
}

/// An input that the outputs do not depend on has an undefined gradient.
Tensors pull_back(const Tensors& all_outputs, const Tensors& inputs, const Tensors& given, Sweep sweep) {
  if (given.size() != all_outputs.size())
    raise("RuntimeError", c10::str("got ", all_outputs.size(), " tensors and ", given.size(), " gradients"));
  Tensors outputs;
  Tensors cotangents;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!all_outputs[i].defined() || !requires_grad(all_outputs[i])) {
      if (sweep.lenient) continue;
      raise("RuntimeError",
            c10::str("element ", i, " of tensors does not require grad and does not have a grad_fn"));
    }
    outputs.push_back(all_outputs[i]);
    cotangents.push_back(cotangent_for(all_outputs[i], given[i]));
  }
  if (outputs.empty()) return Tensors(inputs.size());
  if (in_rows()) return pull_back_rows(outputs, inputs, cotangents, sweep);
  std::optional<c10::InferenceMode> outside_inference;
  if (sweep.lenient && c10::InferenceMode::is_enabled()) outside_inference.emplace(false);
  return torch::autograd::grad(outputs, inputs, cotangents, sweep.retain_graph, sweep.create_graph, true);
}

/// One sweep for each row of `basis`, whose rows have the output's shape.
Tensors pull_back_each(const Tensor& output, const Tensors& inputs, const Tensor& basis, Sweep sweep) {
  std::vector<Tensors> rows(inputs.size());
  for (int64_t row = 0; row < basis.size(0); ++row) {
    const Tensors gradients = pull_back({output}, inputs, {basis[row]}, sweep);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (gradients[i].defined()) rows[i].push_back(gradients[i]);
    }
    host().check_interrupt();
  }
  Tensors stacked;
  for (const Tensors& parts : rows) stacked.push_back(parts.empty() ? Tensor() : at::stack(parts));
  return stacked;
}

Tensors pull_back_at_once(const Tensor& output, const Tensors& inputs, const Tensor& basis, Sweep sweep) {
  // As in eager, the cotangents are in every batch that the output is in. Some formulas write to them in
  // place.
  const Tensor cotangents = output.new_zeros(basis.sizes()).add_(basis);
  const LevelScope level(Transform::Vmap, basis.size(0));
  Tensors gradients = pull_back({output}, inputs, {add_batch(cotangents)}, sweep);
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient = remove_batch(gradient);
  }
  return gradients;
}

/// For each input, a tensor of the output's shape and then the input's.
Tensors jacobian(const Tensor& output, const Tensors& inputs, bool create_graph, bool at_once) {
  if (output.numel() == 0) return Tensors(inputs.size());
  std::vector<int64_t> sizes = output.sizes().vec();
  sizes.insert(sizes.begin(), output.numel());
  const Tensor basis = at::eye(output.numel(), output.options()).view(sizes);
  const Sweep sweep{.retain_graph = true, .create_graph = create_graph, .lenient = true};
  Tensors blocks = (at_once && !in_rows() ? pull_back_at_once : pull_back_each)(output, inputs, basis, sweep);
  for (size_t i = 0; i < inputs.size(); ++i) {
    sizes = output.sizes().vec();
    sizes.insert(sizes.end(), inputs[i].sizes().begin(), inputs[i].sizes().end());
    if (blocks[i].defined()) blocks[i] = blocks[i].reshape(sizes);
  }
  return blocks;
}

Value run_grad(const Args& in) {
  return tuple_of(pull_back(tensors_in(in[0]), tensors_in(in[1]), tensors_in(in[2]),
                            {truth(in[3]), truth(in[4]), truth(in[5])}));
}

Value run_backward(const Args& in) {
  const Tensors outputs = tensors_in(in[0]);
  Tensors cotangents = tensors_in(in[2]);
  for (size_t i = 0; i < std::min(outputs.size(), cotangents.size()); ++i) {
    if (outputs[i].requires_grad()) cotangents[i] = cotangent_for(outputs[i], cotangents[i]);
  }
  torch::autograd::backward(outputs, cotangents, truth(in[3]), truth(in[4]), tensors_in(in[1]));
  return {};
}

Value run_jacobian(const Args& in) {
  return tuple_of(jacobian(tensor_in(in[0]), tensors_in(in[1]), truth(in[2]), truth(in[3])));
}

Value run_hessian(const Args& in) {
  const Tensor& input = tensor_in(in[1]);
  const Tensor gradient = pull_back({tensor_in(in[0])}, {input}, {Tensor()}, {true, true, true})[0];
  return gradient.defined() ? Value::of_tensor(jacobian(gradient, {input}, truth(in[2]), truth(in[3]))[0])
                            : Value();
}

/// A tensor of its own to differentiate by. It keeps its history if the second argument says so.
Value fork(const Args& in) {
  const Tensor& tensor = tensor_in(in[0]);
  if (truth(in[1]) && requires_grad(tensor))
    return Value::of_tensor(tensor.is_sparse() ? tensor.clone() : tensor.view_as(tensor));
  const Tensor leaf = tensor.detach();
  set_requires_grad(leaf, true);
  return Value::of_tensor(leaf);
}

}  // namespace

std::vector<Routine> tape_builtins() {
  return {
      {"autograd.grad", 6, 6, Kind::Tuple, run_grad, ir::kAll, "", holds_optional_tensors},
      {"autograd.backward", 5, 5, Kind::None, run_backward, ir::kAll},
      {"autograd.jacobian", 4, 4, Kind::Tuple, run_jacobian, ir::kAll, "", holds_optional_tensors},
      {"autograd.hessian", 4, 4, Kind::Tensor | Kind::None, run_hessian, ir::kAll},
      {"autograd.fork", 2, 2, Kind::Tensor, fork, ir::kAll},
  };
}

}  // namespace rushlight::runtime
