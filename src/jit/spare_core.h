#pragma once

namespace rushlight::runtime::jit {

/// For one call of a program. libtorch's threads spin while they wait for each other, so if the compiler's
/// thread takes a core from one of them, every operator stalls. Meanwhile they are therefore one fewer.
class SpareCore {
 public:
  SpareCore();
  SpareCore(const SpareCore&) = delete;
  SpareCore& operator=(const SpareCore&) = delete;
  ~SpareCore();

  /// For the rest of this thread's call, if it is in one, and its threads would take every core.
  static void leave();

 private:
  SpareCore* const outer_;
  /// The counts to go back to. The first is 0 while nothing has changed.
  int threads_ = 0;
  int blas_threads_ = 0;
};

}  // namespace rushlight::runtime::jit
