#pragma once

#include "schedule/teams.h"

// Grouping is where stages fuse with each other. It is greedy and keeps the program's order: the nests of
// each stage join those that wait before it, or else those become a step and it waits alone.
//
// Pointwise nests and totals over one shape make a *run*: they share all their loops, and pass values in
// registers. Runs and reductions that keep to the same row share the loops over rows, so that a norm or a
// softmax passes over memory once.
//
// What it keeps true: whatever one member writes in a turn of the shared loops, no member touches in another
// turn. The turns may therefore run in any order, in lanes or on threads.

namespace rushlight::schedule {

class Group {
 public:
  /// It adds its Nests to `steps`.
  Group(Values& values, std::vector<Step>& steps) : values_(values), steps_(steps) {}

  /// First flushes the nests so far, if this one cannot join them.
  void add(StageNest nest);
  void flush();
  /// Whether a nest that still waits writes this buffer.
  bool will_write(int buffer) const;

 private:
  using Members = std::vector<StageNest>;

  bool join(StageNest& nest);
  bool worth_sharing_rows(const StageNest& nest, size_t depth) const;
  bool read_only_by(const StageNest& producer, std::span<const Members> runs) const;
  /// `teams` is null for a CPU.
  void shrink_row_buffers(const Teams* teams);
  Nest plan_for_cpu();
  Nest plan_for_gpu();

  /// Without its first `depth` loops.
  Run plan_run(const Members& members, size_t depth);
  std::vector<Statement> statements_of(const Members& members);

  Values& values_;
  std::vector<Step>& steps_;
  std::vector<Members> runs_;
  /// How many outer loops the runs share, when there are several.
  size_t depth_ = 0;
};

}  // namespace rushlight::schedule
