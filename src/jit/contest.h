#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

namespace rushlight::runtime::jit {

struct Variant;

/// Decides whether a kernel for fixed sizes replaces the general one that it came from.
///
/// Its first runs are timed. Only if even the best of those is slower than the general kernel was do the two
/// take calls in turns, so that a noisy spell falls on both. It loses if it is then the slower in nearly
/// every pair.
class Contest {
 public:
  enum class Side : uint8_t { General, Fixed };

  /// `nanoseconds` is the general kernel's best time for these sizes, or 0 if that is not known.
  void open(Variant* general, int64_t nanoseconds);
  void close() { is_open_ = false; }
  bool is_open() const { return is_open_.load(std::memory_order_relaxed); }
  Variant& general() const { return *general_; }

  /// Whose turn it is.
  Side next() const;
  /// True if the kernel for fixed sizes has just lost.
  bool record(Side side, int64_t nanoseconds);
  /// How many times as long it took as the general kernel, if it has lost, or else 0.
  double slowdown() const;

 private:
  std::atomic<bool> is_open_ = false;
  Variant* general_ = nullptr;
  mutable std::mutex mutex_;
  int64_t baseline_ = 0;
  int first_runs_ = 0;
  /// Those of the pairs, by side.
  std::vector<int64_t> times_[2];
  double slowdown_ = 0;
};

/// Times one run of a kernel.
class Stopwatch {
 public:
  explicit Stopwatch(Contest::Side side);
  /// It is 0 if the compiler was at work meanwhile, and so had one of the cores.
  int64_t nanoseconds() const;

 private:
  Contest::Side side_;
  bool was_compiling_;
  int64_t start_;
};

/// For tests. Each side's runs are taken to last these times, round and round. With none they are timed
/// again.
void pretend_kernel_times(std::vector<int64_t> general, std::vector<int64_t> fixed);

}  // namespace rushlight::runtime::jit
