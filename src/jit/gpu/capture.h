#pragma once

#include "jit/gpu/steps.h"

namespace rushlight::runtime::jit::gpu {

/// Makes an executable graph of the steps, and runs nothing. It may be launched only on this stream. Null if
/// there can be none.
Handle capture(const Steps& steps, const Target& target, Handle stream);

}  // namespace rushlight::runtime::jit::gpu
