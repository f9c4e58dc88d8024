// libtorch differentiates a few operators in forward mode by running a decomposition, and has none until
// Python registers TorchScript ones. These are ours, in operators that do have forward rules.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/jit_decomp_interface.h>

#include <map>
#include <mutex>

#include "aten/levels.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;
using Stack = std::vector<c10::IValue>;
using Arguments = c10::ArrayRef<c10::IValue>;

Tensor optional_tensor(const c10::IValue& value) { return value.isTensor() ? value.toTensor() : Tensor(); }

/// (grad, output, dim, dtype)
Stack softmax_backward(Arguments in) {
  const Tensor scaled = in[0].toTensor().mul(in[1].toTensor());
  return {scaled.sub(in[1].toTensor().mul(scaled.sum(in[2].toInt(), true))).to(in[3].toScalarType())};
}

Stack log_softmax_backward(Arguments in) {
  const Tensor& gradient = in[0].toTensor();
  return {
      gradient.sub(in[1].toTensor().exp().mul(gradient.sum(in[2].toInt(), true))).to(in[3].toScalarType())};
}

/// (grad, input, target, weight, reduction, ignore_index, total_weight)
Stack nll_loss_backward(Arguments in) {
  const Tensor& input = in[1].toTensor();
  const int64_t classes = input.dim() < 2 ? 0 : 1;
  const Tensor counts = in[2].toTensor().ne(in[5].toInt());
  const Tensor target = in[2].toTensor().mul(counts);
  Tensor gradient =
      in[4].toInt() == at::Reduction::Mean ? in[0].toTensor().div(in[6].toTensor()) : in[0].toTensor();
  if (const Tensor weight = optional_tensor(in[3]); weight.defined())
    gradient = gradient.mul(weight.index_select(0, target.reshape(-1)).view(target.sizes()));
  const Tensor places = at::zeros_like(input).scatter(classes, target.unsqueeze(classes), -1.0);
  return {places.mul(gradient.where(counts, 0).unsqueeze(classes))};
}

/// The gradients of `standard * weight + bias`. The statistics are taken over `folded`, unless that is
/// empty, and the weight is the same along `shared`.
Stack norm_backward(const Tensor& gradient, const Tensor& standard, const Tensor& scale, const Tensor& weight,
                    at::IntArrayRef folded, at::IntArrayRef shared, const c10::IValue& wanted) {
  Tensor inner = weight.defined() ? gradient.mul(weight) : gradient;
  if (!folded.empty())
    inner = inner.sub(inner.mean(folded, true)).sub(standard.mul(inner.mul(standard).mean(folded, true)));
  const auto total = [&](const Tensor& terms) { return shared.empty() ? terms : terms.sum(shared); };
  const c10::List<bool> mask = wanted.toBoolList();
  return {mask[0] ? inner.mul(scale) : Tensor(), mask[1] ? total(gradient.mul(standard)) : Tensor(),
          mask[2] ? total(gradient) : Tensor()};
}

Tensor variance_of(const Tensor& centred, at::IntArrayRef folded) {
  return centred.square().mean(folded, true);
}

/// (grad, input, normalized_shape, mean, rstd, weight, bias, mask)
Stack layer_norm_backward(Arguments in) {
  const Tensor& input = in[1].toTensor();
  std::vector<int64_t> folded;
  std::vector<int64_t> shared;
  for (int64_t d = 0; d < input.dim(); ++d)
    (d < input.dim() - std::ssize(in[2].toListRef()) ? shared : folded).push_back(d);
  // The saved statistics carry no tangent, so they are computed again, with the epsilon that they imply.
  const Tensor centred = input.sub(input.mean(folded, true));
  const Tensor variance = variance_of(centred, folded);
  const Tensor scale = variance.add(in[4].toTensor().pow(-2).sub(variance).detach()).rsqrt();
  return norm_backward(in[0].toTensor(), centred.mul(scale), scale, optional_tensor(in[5]), folded, shared,
                       in[7]);
}

/// (grad, input, weight, running_mean, running_var, save_mean, save_invstd, train, eps, mask)
Stack batch_norm_backward(Arguments in) {
  const Tensor& input = in[1].toTensor();
  std::vector<int64_t> shared = {0};
  for (int64_t d = 2; d < input.dim(); ++d) shared.push_back(d);
  std::vector<int64_t> per_channel(input.dim(), 1);
  per_channel[1] = -1;
  const bool trains = in[7].toBool();
  const Tensor centred = input.sub(trains ? input.mean(shared, true) : in[3].toTensor().view(per_channel));
  const Tensor variance = trains ? variance_of(centred, shared) : in[4].toTensor().view(per_channel);
  const Tensor scale = variance.add(in[8].toDouble()).rsqrt();
  const Tensor weight = optional_tensor(in[2]);
  return norm_backward(in[0].toTensor(), centred.mul(scale), scale,
                       weight.defined() ? weight.view(per_channel) : weight,
                       trains ? at::IntArrayRef(shared) : at::IntArrayRef(), shared, in[9]);
}

Stack log_sigmoid(Arguments in) {
  const Tensor& x = in[0].toTensor();
  const Tensor size = x.where(x.ge(0), x.neg());
  const Tensor buffer = size.neg().exp();
  return {x.sub(size).mul(0.5).sub(buffer.log1p()), buffer};
}

const std::map<std::string, Stack (*)(Arguments)>& rules() {
  static const std::map<std::string, Stack (*)(Arguments)> table = {
      {"aten::_softmax_backward_data", softmax_backward},
      {"aten::_log_softmax_backward_data", log_softmax_backward},
      {"aten::nll_loss_backward", nll_loss_backward},
      {"aten::nll_loss2d_backward", nll_loss_backward},
      {"aten::native_layer_norm_backward", layer_norm_backward},
      {"aten::native_batch_norm_backward", batch_norm_backward},
      {"aten::log_sigmoid_forward", log_sigmoid},
      {"aten::trace", [](Arguments in) { return Stack{in[0].toTensor().diagonal().sum()}; }},
  };
  return table;
}

/// What torch has registered comes first, so that eager code in the same process is left as it was.
class ForwardRules final : public torch::autograd::impl::JitDecompInterface {
 public:
  bool has_jit_decomposition(const c10::FunctionSchema& schema) const override {
    return torch_has(schema) || (schema.overload_name().empty() && rules().contains(schema.name()));
  }

  void run_jit_decomposition(const c10::OperatorHandle& op, Stack* stack) const override {
    if (torch_has(op.schema())) return previous_->run_jit_decomposition(op, stack);
    const size_t count = op.schema().arguments().size();
    const Stack results = rules().at(op.schema().name())(Arguments(*stack).slice(stack->size() - count));
    stack->resize(stack->size() - count);
    stack->insert(stack->end(), results.begin(), results.end());
  }

 private:
  bool torch_has(const c10::FunctionSchema& schema) const {
    return previous_ != nullptr && previous_->has_jit_decomposition(schema);
  }

  const JitDecompInterface* previous_ = torch::autograd::impl::getJitDecompImpl();
};

}  // namespace

void install_forward_rules() {
  static std::once_flag once;
  // Never freed, since libtorch keeps its address.
  std::call_once(once, [] { torch::autograd::impl::setJitDecompImpl(new ForwardRules); });
}

}  // namespace rushlight::runtime
