#pragma once

#include "lowering/rules/complex.h"

namespace rushlight::lowering {

/// The discrete Fourier transform along an axis, in O(n log n) for any length. The inverse is not scaled.
Pair fourier_transform(const Call& call, Pair x, int axis, bool is_inverse);

}  // namespace rushlight::lowering
