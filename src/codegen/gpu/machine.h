#pragma once

#include "codegen/gpu/program.h"
#include "schedule/machine.h"

namespace rushlight::codegen::gpu {

/// One schedule serves every card, so that all give the same sums.
inline constexpr schedule::Machine kMachine = {.stack_bytes = 256 << 10, .block_threads = kBlockThreads};

}  // namespace rushlight::codegen::gpu
