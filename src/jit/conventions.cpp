#include "jit/conventions.h"

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

namespace rushlight::runtime::jit {
namespace {

double measure(bool is_tensor) {
  const c10::AutoGradMode recording(true);
  const at::Tensor x = at::zeros({1}, at::kDouble).set_requires_grad(true);
  const at::Tensor y = is_tensor ? x.clamp_min(x.detach()) : x.clamp_min(0);
  return torch::autograd::grad({y}, {x})[0].item<double>();
}

}  // namespace

double clamp_slope_at_bound(bool is_tensor) {
  static const double kSlopes[] = {measure(false), measure(true)};
  return kSlopes[is_tensor ? 1 : 0];
}

}  // namespace rushlight::runtime::jit
