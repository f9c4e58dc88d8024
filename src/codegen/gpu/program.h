#pragma once

#include <map>
#include <memory>
#include <string>

#include "codegen/gpu/device.h"
#include "loops/program.h"
#include "primitives/program.h"

// The GPU back end: from primitives to CUDA C++, and to the host's part, which launches that.

namespace rushlight::codegen::gpu {

/// The most in a block. Each then has 128 registers.
inline constexpr int kBlockThreads = 512;

/// What NVRTC must be told besides the architecture. Eager rounds a product before a sum that follows it.
inline constexpr const char* kCompilerOptions[] = {"--std=c++17", "--fmad=false"};

/// A check at which a kernel stops with a failed assertion, and the place in the user's code that it names.
using Assertions = std::map<int, std::string>;

/// The loop program whose launches are the kernels.
loops::Program write_loops(const primitives::Program& primitives, const Assertions& assertions);

class HostCode;

class Program {
 public:
  /// Throws std::runtime_error for a primitive that a GPU has no code for.
  Program(const primitives::Program& primitives, const Assertions& assertions);

  /// It includes nothing. It is empty if the host does all.
  const std::string& source() const { return source_; }
  /// Of its `extern "C"` kernels, which take no dynamic shared memory.
  int kernel_count() const { return kernel_count_; }
  static std::string name_of(int kernel) { return "kernel_" + std::to_string(kernel); }

  /// As a kernel::Kernel, with the words of `primitives`. Any threads may run it at once. After a failure,
  /// what has been asked of the device since its last `fetch` may be dropped.
  kernel::Outcome run(Word* words, Device& device) const;

 private:
  std::string source_;
  int kernel_count_ = 0;
  std::shared_ptr<const HostCode> host_;
};

}  // namespace rushlight::codegen::gpu
