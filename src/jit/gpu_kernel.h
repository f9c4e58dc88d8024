#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>

#include "codegen/gpu/program.h"
#include "jit/gpu/graphs.h"
#include "lowering/outputs.h"
#include "values/value.h"

namespace rushlight::runtime::jit {

/// What a region is built from, besides its program, where it is on a GPU.
struct GpuRequest {
  c10::Device device;
  const gpu::Platform* platform = nullptr;
  codegen::gpu::Assertions assertions;
  bool may_replay = false;
  bool writes_inputs = false;
  /// Whether `assert_equal` will be called.
  bool compares = false;
};

/// A region's code for one GPU: the kernels, and what launches them.
class GpuKernel {
 public:
  /// Only the compiler's jobs may make one. Throws if it cannot.
  GpuKernel(const primitives::Program& program, const GpuRequest& request,
            const std::filesystem::path& cache);

  /// As a kernel::Kernel, on the current stream. It puts the new ones of `outputs` in `tensors`. Throws an
  /// interrupt, and the errors of the GPU that the interpreter could not go on from.
  kernel::Outcome run(kernel::Word* words, const lowering::Outputs& outputs, std::span<Value> tensors);

  /// Has the GPU stop with a failed assertion unless the tensors of each pair have the same bytes. They are
  /// dense.
  void assert_equal(std::span<const std::pair<at::Tensor, at::Tensor>> pairs) const;

  const std::string& source() const { return program_.source(); }
  bool is_from_disk() const { return is_from_disk_; }

  /// Of its last run.
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> library_calls = 0;
  std::atomic<int64_t> waits = 0;
  /// The runs that were one launch of a CUDA graph.
  std::atomic<int64_t> replays = 0;

 private:
  class Call;

  const codegen::gpu::Program program_;
  const bool writes_inputs_;
  gpu::Target target_;
  gpu::Target comparison_;
  bool is_from_disk_ = false;
  std::optional<gpu::Graphs> graphs_;
};

}  // namespace rushlight::runtime::jit
