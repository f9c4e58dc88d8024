// The device "hostmem", for tests on machines with no GPU. Its tensors are in host memory, and its operators
// are the CPU's. Like CUDA, it refuses to mix devices, and reading its memory from the host is a crash.
#pragma once

#include <c10/core/Allocator.h>

#include "memory.h"

namespace emulation {

c10::Allocator& allocator();
c10::DataPtr allocate_on(c10::Device device, size_t bytes);

/// Throws what torch would for that result of a call to CUDA.
void throw_unless_success(Result result);

}  // namespace emulation
