#pragma once

#include "lowering/tracing/tracer.h"

namespace rushlight::lowering {

/// One dimension of a tensor whose size differs between the paths of a whole method. Memory is laid out for a
/// limit. After a branch that is the greatest of the paths' limits. In a loop it allows for growth in each
/// turn: for as many as the loop is known to take, or else for a capacity that the caller raises on demand.
class MergedSize {
 public:
  /// Notes the size on one more edge, and says whether it differs from that on the first.
  bool absorb(Builder& b, int edge, Node* size, bool is_lenient);
  /// After a pass over a loop. `turns` is the most that it takes, or null.
  void allow_growth(Tracer& tracer, Node* turns);

  bool varies() const { return varies_; }
  /// Equal for sizes that are one on every edge.
  const Nodes& history() const { return history_; }
  /// If it does not vary.
  Node* first() const { return first_; }
  Node* limit() const { return limit_; }
  /// What it is never below. Only 0, 1 and 2 are told apart, as that is what programs ask.
  int least() const { return least_; }
  /// By how much it exceeds the other, if that is the same on every edge and for the limits.
  std::optional<int64_t> lead_over(const MergedSize& other) const;
  /// Whether a turn may take it past its limit.
  bool grows() const { return growth_ != nullptr; }
  /// The capacity that its limit is made of, or null.
  Node* capacity() const { return capacity_; }

  /// What stands for it in the pass under way, or after the branch.
  Node* parameter = nullptr;

 private:
  Nodes history_;
  Node* first_ = nullptr;
  bool varies_ = false;
  int least_ = 2;
  /// The limit before any growth.
  Node* start_ = nullptr;
  Node* limit_ = nullptr;
  /// By how much the limits on the edges of this pass exceed it, or null.
  Node* excess_ = nullptr;
  Node* growth_ = nullptr;
  Node* capacity_ = nullptr;
};

}  // namespace rushlight::lowering
