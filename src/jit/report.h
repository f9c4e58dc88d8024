#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rushlight::primitives {
struct Program;
}

// What has run as machine code so far, and what stayed interpreted and why. `explain` puts it in words, and
// tests read it as it is.

namespace rushlight::runtime::jit {

struct Report {
  /// A node of the IR, with a reason where there is one to give.
  struct Operation {
    std::string kind;
    std::string place;
    std::string reason;
    bool operator==(const Operation&) const = default;
  };

  struct Kernel {
    enum class State : uint8_t {
      Compiling,
      /// It could not be compiled, for `reason`.
      Failed,
      Ready,
      /// Too many of its calls failed, or it was slower than the general kernel.
      Dropped,
      /// A backward pass that was not lowered, for `reason`.
      Interpreted,
    };

    State state = State::Compiling;
    std::string reason;
    /// Such as "cpu" or "cuda:0".
    std::string device;
    bool has_fixed_sizes = false;
    bool is_from_cache = false;
    int64_t packed_weights = 0;
    int64_t runs = 0;
    /// How many times as long it took as the general kernel, if it was dropped for that, or else 0.
    double slowdown = 0;
    /// How often its last run entered the thread pool.
    int64_t pool_entries = 0;
    /// On a GPU: the kernels that its last run launched, the products that it left to libtorch, and how often
    /// it waited for the GPU.
    int64_t launches = 0;
    int64_t library_calls = 0;
    int64_t waits = 0;
    /// The runs that were one launch of a CUDA graph.
    int64_t replays = 0;
    /// Its CUDA C++, or null.
    std::shared_ptr<const std::string> source;
    /// How often a `cat` has made a tensor longer where it lay, and how often such a `cat` had to copy.
    int64_t appends_in_place = 0;
    int64_t copied_appends = 0;
    /// The calls that ended with an error's code, and went back to the interpreter.
    int64_t failures = 0;
    /// The node at which the last did. Its reason is the name of the code.
    std::optional<Operation> last_failure;
    std::shared_ptr<const primitives::Program> program;
    std::vector<Kernel> backwards;
  };

  struct Region {
    std::string place;
    std::vector<Operation> operators;
    bool has_loop = false;
    bool has_branch = false;
    /// What it ends before, unless that is the end of a function or of a turn.
    std::optional<Operation> obstacle;
    std::vector<Kernel> kernels;
  };

  /// Why nothing is compiled, or nothing.
  std::string disabled;
  std::string mode;
  std::string vectors;
  std::vector<Region> regions;
  std::vector<Operation> interpreted;
};

std::string explain(const Report& report);

}  // namespace rushlight::runtime::jit
