#pragma once

#include <vector>

#include "fusion/writer.h"

namespace rushlight::fusion {

/// Places the temporary buffers. Small ones of fixed size go on the stack, where LLVM may turn them
/// into registers. The others share one arena, those never needed at once in the same place.
class MemoryPlan {
 public:
  explicit MemoryPlan(Writer& writer) : writer_(writer) {}

  /// A buffer at an address that the caller has arranged.
  int add_external(Element element, Id address);
  /// `count` is invariant, and is `count_hint` in the call being lowered.
  int add_temporary(Element element, Polynomial count, int64_t count_hint);
  /// Makes a temporary into a row of `count` elements for each task.
  void make_per_task(int buffer, int64_t count);

  /// Buffers that are touched between two ticks are needed at once.
  int tick() { return ++now_; }
  void touch(int buffer);
  /// For a buffer that is filled in the prologue.
  void touch_from_start(int buffer);
  /// What was in use before a loop, and is in it, stays so to its end.
  void close_loop(int start);

  /// Emits the arena's allocation. Call it once, in the prologue, when all else has been written.
  void place();

 private:
  struct Temporary {
    Polynomial count;
    int64_t bytes_hint = 0;
    int first = -1;
    int last = -1;
  };

  Writer& writer_;
  std::map<int, Temporary> temporaries_;
  int now_ = 0;
};

}  // namespace rushlight::fusion
