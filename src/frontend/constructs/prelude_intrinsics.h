#pragma once

#include <span>

#include "frontend/constructs/intrinsic.h"

namespace rushlight::frontend {

/// The primitives from which the prelude restates Python, but for those of generators and arrays.
std::span<const Intrinsic> prelude_intrinsics();

}  // namespace rushlight::frontend
