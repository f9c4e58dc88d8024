#pragma once

#include "loops/writer.h"
#include "schedule/schedule.h"

namespace rushlight::loops {

using primitives::Node;
using schedule::Index;

/// Writes the code for one element of any value.
class Elements {
 public:
  Elements(const schedule::Schedule& schedule, Writer& writer) : schedule(schedule), writer(writer) {}

  const schedule::Layout& layout_of(const Node& node) const { return schedule.layouts.at(node.id); }

  /// The element of `node` at `index`: loaded, or computed if the node is inline.
  Id get(const Node& node, const Index& index);
  /// The same, computed from its operands wherever it lives.
  Id compute(const Node& node, const Index& index);
  /// The one that a statement takes.
  Id of(const schedule::Statement& statement);
  /// The place that the indices of a gather or a scatter name.
  Index pick(std::span<Node* const> indices, const Index& index);

  /// Loads these now, for all uses until the next call.
  void hold(const std::vector<std::pair<const Node*, Index>>& loads);
  /// The element of the contraction that a step is working out.
  void give_sum(Id sum) { sum_ = sum; }
  /// Until `forget`, loads from this buffer give `value`.
  void forward(int buffer, Id value) {
    known_.clear();
    forwarded_[buffer] = value;
  }
  /// Call on leaving the body in which elements were written, and after a store.
  void forget() {
    known_.clear();
    forwarded_.clear();
  }

  const schedule::Schedule& schedule;
  Writer& writer;
  /// Where each private buffer is in a thread's workspace, in bytes.
  std::map<int, Polynomial> private_offsets;

 private:
  Id load(int buffer, const Polynomial& offset);

  std::map<std::pair<int, Index>, Id> known_;
  std::map<std::pair<int, Index>, Id> held_;
  std::map<int, Id> forwarded_;
  Id sum_ = -1;
};

}  // namespace rushlight::loops
