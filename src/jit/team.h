#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <span>

#include "kernel/abi.h"

namespace rushlight::runtime::jit {

using kernel::Word;

/// One Parallel of a kernel's, cut into parts.
struct Work {
  kernel::Task task = nullptr;
  const Word* environment = nullptr;
  Word count = 0;
  Word parts = 1;
  /// Thread n's is `n * workspace_bytes` past this.
  char* workspaces = nullptr;
  Word workspace_bytes = 0;

  void run(Word part, int thread) const {
    task(environment, count * part / parts, count * (part + 1) / parts,
         workspaces + thread * workspace_bytes);
  }
};

/// The threads of libtorch's pool, held for all the steps of a kernel. Each has its own stretch of a step's
/// parts, so that it meets the same data in the next, and then takes what the others have left. A step never
/// waits for a thread that has not come.
class Team {
 public:
  /// How many threads a kernel that starts now may have.
  static int threads_at_hand();
  /// Calls `lead` on this thread, with a team of at most so many.
  static void gather(int threads, c10::function_ref<void(Team&)> lead);

  /// Only the leader may call it.
  void share(const Work& work);

 private:
  static constexpr size_t kCacheLine = 64;
  /// The first of a thread's parts that are left, in the low half, and their end in the high.
  struct alignas(kCacheLine) Stretch {
    std::atomic<uint64_t> parts = 0;
  };

  explicit Team(std::span<Stretch> stretches) : stretches_(stretches) {}
  void follow(int thread);
  void take_parts(int thread);
  void announce();

  const std::span<Stretch> stretches_;
  /// Goes up for each step, and at the end.
  alignas(kCacheLine) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> is_over_ = false;
  std::atomic<bool> goes_backwards_ = false;
  /// It may be read only by a thread that has taken a part.
  Work work_;
  alignas(kCacheLine) std::atomic<Word> done_ = 0;
};

}  // namespace rushlight::runtime::jit
