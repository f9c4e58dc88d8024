#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "codegen/cpu/plugin.h"
#include "jit/gpu_kernel.h"
#include "jit/weights.h"

// The process's one compiler: the plugin, the thread that runs it, and the kernels that it has made.

namespace rushlight::runtime::jit {

/// A program on its way to machine code. It holds no tensor, so any thread may drop it.
struct Job {
  /// If it is set, it comes first and gives the program, or none. Whoever clears it holds `lowering`.
  std::function<void()> lower;
  std::mutex lowering;
  std::atomic<bool> is_lowered = false;
  void lower_once() {
    const std::scoped_lock lock(lowering);
    if (lower) std::exchange(lower, nullptr)();
    is_lowered = true;
  }

  std::shared_ptr<const primitives::Program> program;
  std::vector<FrozenInput> frozen_inputs;
  std::shared_ptr<PackedCopies> packed_copies;
  schedule::Machine machine;
  /// Where it is set, the three above do not count.
  std::optional<GpuRequest> gpu;
  std::filesystem::path cache;

  /// Once it is set, there is a kernel or an error.
  std::atomic<bool> done = false;
  kernel::Kernel kernel = nullptr;
  std::shared_ptr<GpuKernel> gpu_kernel;
  int word_count = 0;
  int pack_count = 0;
  KernelWeights weights;
  bool from_disk = false;
  std::string error;
};

/// Why no machine code can be made for the CPU, or nothing. It does not load the plugin.
const std::string& missing_compiler();

/// Waits for the job in progress. No other starts while the lock is held.
std::unique_lock<std::mutex> lock_plugin();
/// Loads it on first use, or throws std::runtime_error. The caller holds `lock_plugin()` for as long as it
/// uses it.
const codegen::Plugin& plugin();

void compile_now(Job& job);
/// The job is skipped if nothing else holds it by its turn. For one that is done, this gives back the first
/// copies of its weights.
void compile_later(const std::shared_ptr<Job>& job);
/// Starts the thread again if jobs are waiting without one, as they may be after a fork.
void resume_compiling();
/// If this is the main thread, `exit` waits for the job in progress before it destroys any static.
void stop_compiling_before_exit();
/// Whether that thread is at work.
bool is_compiling();

/// Guards what the tiers of all programs change. It is never held across a fork.
std::unique_lock<std::mutex> lock_tiers();

}  // namespace rushlight::runtime::jit
