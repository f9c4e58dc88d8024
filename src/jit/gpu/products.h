#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include "codegen/gpu/device.h"

namespace rushlight::runtime::jit::gpu {

/// Has libtorch compute a product of floats, on the device's current stream and with no wait.
void multiply(codegen::gpu::Product product, c10::Device device);

/// All of torch's settings that decide which kernels `multiply` launches.
std::array<int, 11> product_settings();

}  // namespace rushlight::runtime::jit::gpu
