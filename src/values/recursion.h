#pragma once

namespace rushlight::runtime {

/// Stands in each frame of a recursion that a program or its data controls. Raises RecursionError at a
/// depth well above Python's default limit, or sooner if the thread's stack is nearly spent.
class RecursionGuard {
 public:
  RecursionGuard();
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
  ~RecursionGuard();
};

}  // namespace rushlight::runtime
