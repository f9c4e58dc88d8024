#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "schedule/schedule.h"

// The process's one compiler: the plugin, the thread that runs it, and the kernels that it has made.

namespace rushlight::runtime::jit {

/// A program on its way to machine code. It holds no tensor, so any thread may drop it.
struct Job {
  std::shared_ptr<const primitives::Program> program;
  schedule::Machine machine;
  std::filesystem::path cache;

  /// Once it is set, there is a kernel or an error.
  std::atomic<bool> done = false;
  kernel::Kernel kernel = nullptr;
  int word_count = 0;
  std::vector<schedule::FrozenPack> frozen_packs;
  bool from_disk = false;
  std::string error;
};

/// Why no machine code can be made, or nothing. It does not load the plugin.
std::string missing_compiler();

void compile_now(Job& job);
/// The job is skipped if nothing else holds it by its turn.
void compile_later(const std::shared_ptr<Job>& job);
/// Starts the thread again if jobs are waiting without one, as they may be after a fork.
void resume_compiling();

/// Guards what the tiers of all programs change. It is never held across a fork.
std::unique_lock<std::mutex> lock_tiers();

}  // namespace rushlight::runtime::jit
