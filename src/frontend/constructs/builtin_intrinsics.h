#pragma once

#include <span>

#include "frontend/constructs/intrinsic.h"

namespace rushlight::frontend {

/// Python's built-in functions that the evaluator implements itself.
std::span<const Intrinsic> builtin_intrinsics();

}  // namespace rushlight::frontend
