#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <optional>

#include "jit/gpu/driver.h"

namespace rushlight::runtime::jit::gpu {

/// The libraries behind a type of device. They are loaded when its first region is lowered, and stay.
struct Platform {
  /// Empty if it has both.
  std::string missing;
  std::optional<Driver> driver;
  std::optional<codegen::gpu::Nvrtc> nvrtc;
  /// What has the functions of cuda_pool/pool.h, or null.
  void* pool_library = nullptr;
  /// The library that stands for CUDA's, if any, since only it can load what it has compiled.
  std::string pretence;

  /// For a type that `is_gpu`.
  static const Platform& of(c10::DeviceType type);
};

/// Whether it is NVIDIA's. This neither loads nor initialises anything.
bool is_gpu(c10::DeviceType type);
/// Whether torch has initialised such devices.
bool is_initialized(c10::DeviceType type);
c10::Device current_device(c10::DeviceType type);
c10::Stream current_stream(c10::Device device);
c10::Allocator& allocator_of(c10::DeviceType type);

/// For tests. That type of device is taken for CUDA, with the driver and NVRTC from this library.
void pretend_gpu(const std::string& device_type, const std::string& library);

}  // namespace rushlight::runtime::jit::gpu
