#pragma once

#include <ATen/core/Tensor.h>

// Those of the `rushlight::` operators that the quantizer calls itself. docs/format.md specifies them.

namespace rushlight::quantizing {

at::Tensor dequantize(const at::Tensor& codes, const at::Tensor& scales);
at::Tensor round_to_steps(const at::Tensor& input, double step, int64_t low, int64_t high);

}  // namespace rushlight::quantizing
