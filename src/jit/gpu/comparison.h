#pragma once

#include <ATen/core/Tensor.h>

#include "jit/gpu/steps.h"

// A kernel that holds tensors to the copies that were kept for their backward pass. The host would have to
// wait for the answer, so a difference is a failed assertion.

namespace rushlight::runtime::jit::gpu {

/// Of one kernel, named as those of a codegen::gpu::Program.
std::string comparison_source();

/// The launches of that kernel which compare the bytes of each pair of dense tensors.
Steps comparisons_of(std::span<const std::pair<at::Tensor, at::Tensor>> pairs);

}  // namespace rushlight::runtime::jit::gpu
