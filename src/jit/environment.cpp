#include "jit/environment.h"

#define AT_PER_OPERATOR_HEADERS
#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <atomic>

#include "aten/default_device.h"
#include "jit/generator.h"

namespace rushlight::runtime::jit {
namespace {

using primitives::Element;

/// In the order of Element.
constexpr c10::ScalarType kDtypes[] = {c10::kBool, c10::kByte, c10::kChar,     c10::kShort, c10::kInt,
                                       c10::kLong, c10::kHalf, c10::kBFloat16, c10::kFloat, c10::kDouble};

std::atomic<bool> kernels_replaced = false;

double measure_clamp_slope(bool is_tensor) {
  const c10::AutoGradMode recording(true);
  const at::Tensor x = at::zeros({1}, at::kDouble).set_requires_grad(true);
  const at::Tensor y = is_tensor ? x.clamp_min(x.detach()) : x.clamp_min(0);
  return torch::autograd::grad({y}, {x})[0].item<double>();
}

double clamp_slope_at_bound(bool is_tensor) {
  static const double kOfNumber = measure_clamp_slope(false);
  static const double kOfTensor = measure_clamp_slope(true);
  return is_tensor ? kOfTensor : kOfNumber;
}

uint8_t attention_kernels_in(const at::Context& flags) {
  unsigned bits = 0;
  for (const bool is_on :
       {flags.userEnabledOverrideableSDP(), flags.userEnabledCuDNNSDP(), flags.userEnabledMemEfficientSDP(),
        flags.userEnabledFlashSDP(), flags.userEnabledMathSDP()})
    bits = 2 * bits + (is_on ? 1 : 0);
  return static_cast<uint8_t>(bits);
}

bool fuses_attention_of(bool has_batch, bool stretches_heads) {
  if (has_batch && !stretches_heads) return true;
  // Only the fused kernel's result is laid out like a transposed query.
  const auto heads = [&](int64_t count) {
    const at::Tensor all = at::zeros({1, 2, count, 2}, at::kFloat).transpose(1, 2);
    return has_batch ? all : all[0];
  };
  const at::Tensor keys = heads(stretches_heads ? 1 : 2);
  return !at::scaled_dot_product_attention(heads(2), keys, keys).is_contiguous();
}

}  // namespace

Environment Environment::current() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const at::Context& flags = at::globalContext();
  const bool grad_enabled = c10::GradMode::is_enabled();
  const bool has_default = default_device_depth() > 0;
  const bool is_deterministic = flags.deterministicAlgorithms();
  return {.included = keys.included_,
          .excluded = keys.excluded_,
          .default_dtype = c10::get_default_dtype_as_scalartype(),
          .grad_enabled = grad_enabled,
          .hooks_saved_tensors = grad_enabled && at::SavedTensorDefaultHooks::get_hooks().has_value(),
          .has_default_device = has_default,
          .default_device = has_default ? runtime::default_device().value_or(c10::kCPU) : c10::kCPU,
          .is_deterministic = is_deterministic,
          .fills_empty = is_deterministic && flags.deterministicFillUninitializedMemory(),
          .attention_kernels = attention_kernels_in(flags),
          .detects_anomalies = torch::autograd::AnomalyMode::is_enabled(),
          .has_replaced_kernels = kernels_replaced.load(std::memory_order_relaxed)};
}

const char* Environment::obstacle(c10::Device device) const {
  // On a GPU, lowering takes the operators that autocast leaves alone.
  if (device.is_cpu() && !excluded.has(c10::DispatchKey::AutocastCPU)) return "autocast is on";
  return c10::default_included_set.isSupersetOf(included)
             ? nullptr
             : "a dispatch mode, a tracer or a function transform is active";
}

lowering::Modes Environment::modes(c10::Device device, bool is_current) const {
  const bool is_default =
      default_device.type() == device.type() &&
      (device.is_cpu() || (default_device.has_index() ? default_device == device : is_current));
  return {.obstacle = obstacle(device),
          .device = device.str(),
          .is_gpu = !device.is_cpu(),
          .is_current_device = is_current,
          .is_deterministic = is_deterministic,
          .default_element = element_of(default_dtype),
          .grad_enabled = grad_enabled,
          .in_inference_mode = c10::InferenceMode::is_enabled(),
          .autocasts = !excluded.isSupersetOf(c10::autocast_dispatch_keyset),
          .may_record =
              !hooks_saved_tensors && !detects_anomalies && !excluded.has(c10::DispatchKey::AutogradOther),
          .has_default_device = has_default_device,
          .defaults_to_device = is_default,
          .fills_empty = fills_empty,
          .attention_kernels = attention_kernels,
          .has_replaced_kernels = has_replaced_kernels,
          .clamp_slope_at_bound = clamp_slope_at_bound,
          .fuses_attention_of = fuses_attention_of,
          .draws_through_mkl = draws_through_mkl};
}

void set_kernels_replaced(bool replaced) { kernels_replaced = replaced; }

c10::ScalarType dtype_of(Element element) { return kDtypes[static_cast<int>(element)]; }

std::optional<Element> element_of(c10::ScalarType dtype) {
  const auto* found = std::ranges::find(kDtypes, dtype);
  return found != std::end(kDtypes) ? std::optional(static_cast<Element>(found - kDtypes)) : std::nullopt;
}

}  // namespace rushlight::runtime::jit
