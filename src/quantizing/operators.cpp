// The operators that quantised programs have beside ATen's. docs/format.md specifies them.
// lowering/rules/quantized.cpp takes the same steps in float32, so that machine code gives the same codes.

#include "quantizing/operators.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_is_any_true.h>
#include <ATen/ops/stack.h>
#include <torch/library.h>

#include <limits>

namespace rushlight::quantizing {
namespace {

using at::Tensor;

/// A little under what 16 bits hold, so that a code is two signed bytes, as Arm multiplies them.
constexpr int kStepsInRow = 127 * 256;

/// `round` of `input` in float32, with the derivatives of `input`.
template <class Round>
Tensor straight_through(const char* name, const Tensor& input, const Round& round) {
  TORCH_CHECK(input.is_floating_point(), name, ": a quantised layer takes floats, not ", input.scalar_type());
  if (input.is_nested() || input.layout() != at::kStrided || input.dim() == 0 || input.sym_size(-1) == 0)
    return input.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  const Tensor x = input.to(at::kFloat);
  if (!x.requires_grad() && !x._fw_grad(0).defined() && !at::isTensorSubclassLike(x)) return round(x);
  const Tensor plain = x.detach();
  return round(plain).add(x.sub(plain).nan_to_num());
}

Tensor round_rows(const Tensor& input) {
  return straight_through("round_rows", input, [](const Tensor& x) {
    const Tensor largest = x.abs().amax(-1, /*keepdim=*/true);
    const Tensor step = largest.mul(1.0F / kStepsInRow).clamp_min(std::numeric_limits<float>::min());
    return x.mul(step.reciprocal()).round_().mul_(step);
  });
}

Tensor round_to_half(const Tensor& input) {
  if (input.scalar_type() != at::kFloat) return input.clone();
  return straight_through("round_to_half", input, [](const Tensor& x) {
    Tensor rounded = x.to(at::kHalf).to(at::kFloat);
    // Unlike `any`, this gives one answer under vmap.
    TORCH_CHECK(x.is_meta() || !at::_is_any_true(rounded.isinf().logical_and(x.isfinite())).item<bool>(),
                "a key or a value is above 65,504, which a float16 cache cannot hold; "
                "quantize with keep=['kv_cache']");
    return rounded;
  });
}

}  // namespace

Tensor dequantize(const Tensor& codes, const Tensor& scales) {
  TORCH_CHECK(codes.scalar_type() == at::kChar || codes.scalar_type() == at::kByte,
              "dequantize: the codes must be int8 or uint8, not ", codes.scalar_type());
  TORCH_CHECK(scales.is_floating_point(), "dequantize: the scales must be floats, not ",
              scales.scalar_type());
  TORCH_CHECK(scales.dim() > 0 && scales.dim() <= codes.dim() && scales.sym_size(-1) > 0 &&
                  codes.sym_size(-1) % scales.sym_size(-1) == 0,
              "dequantize: scales of shape ", scales.sym_sizes(), " do not divide codes of shape ",
              codes.sym_sizes(), " into blocks");
  Tensor blocks = codes.unflatten_symint(-1, {scales.sym_size(-1), codes.sym_size(-1) / scales.sym_size(-1)});
  if (codes.scalar_type() == at::kByte) {
    const Tensor bytes = blocks.to(at::kChar);
    blocks = at::stack({bytes.bitwise_left_shift(4), bytes}, -2).bitwise_right_shift(4).flatten(-2);
  }
  return blocks.to(at::kFloat).mul_(scales.to(at::kFloat).unsqueeze(-1)).flatten(-2).contiguous();
}

Tensor round_to_steps(const Tensor& input, double step, int64_t low, int64_t high) {
  const auto narrow_step = static_cast<float>(step);
  TORCH_CHECK(std::isnormal(narrow_step) && step > 0, "round_to_steps: the step must be positive, not ",
              step);
  TORCH_CHECK(low >= -32767 && low <= 0 && high >= 0 && high <= 32767,
              "round_to_steps: the range must hold 0 and fit in 16 bits, and is [", low, ", ", high, "]");
  return straight_through("round_to_steps", input, [&](const Tensor& x) {
    return x.mul(1 / narrow_step).round_().clamp(low, high).nan_to_num_().mul_(narrow_step);
  });
}

TORCH_LIBRARY_FRAGMENT(rushlight, library) {
  library.def("dequantize(Tensor codes, Tensor scales) -> Tensor", dequantize);
  library.def("round_rows(Tensor input) -> Tensor", round_rows);
  library.def("round_to_half(Tensor input) -> Tensor", round_to_half);
  library.def("round_to_steps(Tensor input, float step, int low, int high) -> Tensor", round_to_steps);
}

// vmap would otherwise call them once for each row of the batch.
TORCH_LIBRARY_IMPL(rushlight, FuncTorchBatchedDecomposition, library) {
  library.impl("round_rows", round_rows);
  library.impl("round_to_half", round_to_half);
  library.impl("round_to_steps", round_to_steps);
  library.impl("dequantize", dequantize);
}

}  // namespace rushlight::quantizing
