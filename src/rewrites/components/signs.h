#pragma once

#include <vector>

#include "primitives/program.h"

namespace rushlight::primitives::components {

/// By id, whether the sign of a zero in a node could change more than that of another zero, as it does in a
/// divisor or in `atan2`.
std::vector<bool> find_signed_zeros(const Program& program);

}  // namespace rushlight::primitives::components
