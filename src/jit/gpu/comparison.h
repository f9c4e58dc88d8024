#pragma once

#include "jit/gpu/steps.h"

// A kernel that holds a tensor to the copy that was kept for its backward pass. The host would have to wait
// for the answer, so a difference is a failed assertion.

namespace rushlight::runtime::jit::gpu {

/// Of one kernel, named as those of a codegen::gpu::Program.
extern const char* const kComparisonSource;

void add_comparison(Steps& steps, const void* memory, const void* copy, size_t bytes);

}  // namespace rushlight::runtime::jit::gpu
