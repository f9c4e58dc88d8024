#pragma once

#include <span>

#include "frontend/constructs/intrinsic.h"

namespace rushlight::frontend {

/// `next`, and what prelude/generators.py and prelude/iteration.py are built from.
std::span<const Intrinsic> generator_intrinsics();

}  // namespace rushlight::frontend
