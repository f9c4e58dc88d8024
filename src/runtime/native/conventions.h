#pragma once

namespace rushlight::runtime::native {

/// The slope of `clamp` at its bound, which is a tensor or a number. Versions of torch differ, so it is asked.
double clamp_slope_at_bound(bool is_tensor);

}  // namespace rushlight::runtime::native
