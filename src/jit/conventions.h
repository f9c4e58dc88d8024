#pragma once

namespace rushlight::runtime::jit {

/// The slope of `clamp` at a bound that is a tensor or a number. It differs between versions of torch.
double clamp_slope_at_bound(bool is_tensor);

}  // namespace rushlight::runtime::jit
