#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "codegen/gpu/nvrtc.h"

// The CUDA driver, which is loaded and not linked. Contexts, modules, functions, streams and graphs are
// handles, as in cuda.h.

namespace rushlight::runtime::jit::gpu {

using codegen::gpu::Imported;
using Handle = void*;

/// The kernels of one image, on one device. It is never unloaded.
struct Module {
  Handle context = nullptr;
  std::vector<Handle> kernels;
};

/// Torch has initialised the driver by the time that any of this is called.
struct Driver {
  /// Throws std::runtime_error if the library lacks a function.
  explicit Driver(void* library) : library(library) {}

  /// Throws the c10::AcceleratorError that torch would.
  void check(int result) const;
  /// Such as 90.
  int architecture_of(c10::DeviceIndex device) const;
  /// Into the device's primary context, which is torch's. Any thread may call it.
  Module load(const std::string& image, int kernel_count, c10::DeviceIndex device) const;
  /// A thread that has not used the GPU yet, as may be one of autograd's, has no context.
  void ensure_context(const Module& module) const;

  void* const library;
  const Imported<int, const char**> get_error_string{library, "cuGetErrorString"};
  const Imported<int*, int> get_device{library, "cuDeviceGet"};
  const Imported<int*, int, int> get_attribute{library, "cuDeviceGetAttribute"};
  const Imported<Handle*, int> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};
  const Imported<Handle*> get_context{library, "cuCtxGetCurrent"};
  const Imported<Handle> set_context{library, "cuCtxSetCurrent"};
  const Imported<Handle*, const void*> load_module{library, "cuModuleLoadData"};
  const Imported<Handle*, Handle, const char*> get_function{library, "cuModuleGetFunction"};
  /// (function, grid x y z, block x y z, shared bytes, stream, parameters, extra)
  const Imported<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**,
                 void**>
      launch{library, "cuLaunchKernel"};
  const Imported<void*, uint64_t, size_t, Handle> copy_to_host{library, "cuMemcpyDtoHAsync_v2"};
  const Imported<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  const Imported<Handle*, unsigned> create_stream{library, "cuStreamCreate"};
  const Imported<Handle, int*> is_capturing{library, "cuStreamIsCapturing"};
  const Imported<Handle, int> begin_capture{library, "cuStreamBeginCapture_v2"};
  const Imported<Handle, Handle*> end_capture{library, "cuStreamEndCapture"};
  const Imported<Handle*, Handle, uint64_t> instantiate{library, "cuGraphInstantiateWithFlags"};
  const Imported<Handle> destroy_graph{library, "cuGraphDestroy"};
  const Imported<Handle, Handle> launch_graph{library, "cuGraphLaunch"};
  const Imported<Handle> destroy_instance{library, "cuGraphExecDestroy"};
};

/// While a user captures a graph, as torch does by default, no thread may make a call that CUDA deems unsafe.
/// This lets the thread make those that have nothing to do with that graph, to the end of a scope.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { driver_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver_.exchange_capture_mode(&mode_); }

 private:
  const Driver& driver_;
  /// CU_STREAM_CAPTURE_MODE_RELAXED, and then the mode before.
  int mode_ = 2;
};

}  // namespace rushlight::runtime::jit::gpu
