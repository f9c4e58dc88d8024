#pragma once

#include "schedule/schedule.h"

namespace rushlight::schedule {

/// Places the temporary buffers. Small ones of fixed size go on the stack. The others share one arena, those
/// never needed at once in the same place.
class MemoryPlan {
 public:
  explicit MemoryPlan(Schedule& schedule) : schedule_(schedule) {}

  /// What a buffer of so many bytes takes of a workspace.
  static int64_t aligned(int64_t bytes) {
    constexpr int64_t kAlignment = 64;
    return divide_up(bytes, kAlignment) * kAlignment;
  }

  /// One that has its place already.
  int add(Buffer buffer);
  /// `count` is invariant, and is `count_hint` in the call being lowered.
  int add_temporary(Element element, Polynomial count, int64_t count_hint);
  /// Makes a temporary into a row of `count` elements for each task.
  void make_per_task(int buffer, int64_t count);
  /// One that is a part of another.
  int add_inside(int host, Polynomial offset);
  /// One of which each thread has its own. It lasts until the next tick.
  int add_private(Element element, int64_t count);

  /// Buffers that are touched between two ticks are needed at once.
  int tick() {
    workspace_used_ = 0;
    return ++now_;
  }
  void touch(int buffer);
  /// For a buffer that is filled before any other step.
  void touch_from_start(int buffer);
  /// What was in use before a loop, and is in it, stays so to its end.
  void close_loop(int start);

  /// The temporaries that are added from here on are each thread's own, until `close_sweep`.
  void open_sweep() { sweep_start_ = tick(); }
  void close_sweep();
  bool in_sweep() const { return sweep_start_ >= 0; }
  /// Makes one of those into one for all threads, which is filled before the sweep.
  void share(int buffer);

  /// Call it once, when all the steps have been planned.
  void place();

 private:
  struct Temporary {
    int64_t bytes_hint = 0;
    int first = -1;
    int last = -1;
    bool is_host = false;
    bool is_private = false;
  };

  std::vector<std::vector<int>> fill_slots(Buffer::Place place) const;
  Buffer private_buffer(Element element, int64_t count, int64_t most_on_stack);

  Schedule& schedule_;
  std::map<int, Temporary> temporaries_;
  int now_ = 0;
  int64_t workspace_used_ = 0;
  int sweep_start_ = -1;
  bool has_sweeps_ = false;
};

}  // namespace rushlight::schedule
