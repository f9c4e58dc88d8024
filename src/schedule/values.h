#pragma once

#include <set>

#include "schedule/hosts.h"
#include "schedule/memory_plan.h"

namespace rushlight::schedule {

/// One place that a loop reads or writes.
struct Access {
  /// -1 where the loop uses its index as a number.
  int buffer = -1;
  /// Empty when only the offset is known.
  Index index;
  Polynomial offset;
  bool writes = false;
  /// What a load is of.
  const Node* value = nullptr;
};

/// What computing one element takes.
struct Survey {
  std::vector<Access> accesses;
  int64_t cost = 0;
  /// It has a function whose steps wait for each other.
  bool has_long_chain = false;
  /// The type that should fill a vector.
  Element narrowest = Element::Float64;
};

/// Chooses the layout of each value in memory, and says what an element of any value reads.
class Values {
 public:
  Values(const primitives::Program& program, Schedule& schedule);

  /// That of the node's buffer. A new buffer has its dimensions in the `wanted` order, outermost first, or
  /// else in row-major order.
  Layout& layout_of(const Node& node, const std::vector<int>& wanted = {});
  Layout new_layout(const Node& like, std::vector<int> order = {});
  /// For an Input or an Output.
  void set_external(const Node& node, Buffer buffer);
  bool share_buffer(const Node& a, const Node& b) const { return leaders_[a.id] == leaders_[b.id]; }
  /// Whether no other value, and so no output, is in its buffer.
  bool owns_buffer(const Node& node) const {
    return node.prim != Prim::Output && !shared_.contains(leaders_[node.id]);
  }
  /// Whether `layout_of` would still take an order for it.
  bool is_free(const Node& node) const;
  /// Whether the caller has put the first piece of this Concat in its buffer.
  bool is_extended(const Node& concat) const {
    const Node& leader = node(leaders_[concat.id]);
    const auto* output = leader.find<primitives::payload::Output>();
    return output != nullptr && output->extends && leader.operands[0] == &concat;
  }
  /// Whether this operand of a host is in its place already.
  bool is_lodged(const Node& host, size_t operand) const { return lodged_.contains({host.id, operand}); }

  /// Where an element is of a value that has an address.
  Operand locate(const Node& node, const Index& index);
  /// For the element of `node` at `index`. With `computing` it is made from its operands wherever it lives.
  Survey survey(const Node& node, const Index& index, bool computing);
  /// Tells the memory plan that all which a use of `node` reads is needed now.
  void touch(const Node& node);

  /// The polynomial's value in the call being lowered, with the loop indices at 0.
  int64_t hint(const Polynomial& polynomial) const;
  bool is_invariant(const Polynomial& polynomial) const;
  const Node& node(int id) const { return schedule_.program->nodes[id]; }
  /// Whether work of this cost may be worth sharing among threads.
  bool may_thread(const Polynomial& cost) const;

  /// Puts the homes, the layouts and the places of the buffers into the schedule.
  void finish();

  const Machine& machine;
  const Stages stages;
  MemoryPlan memory;

 private:
  using Seen = std::set<std::pair<int, Index>>;
  Layout layout_in_host(const Node& node, const Guest& guest, const std::vector<int>& order);
  void survey_use(const Node& node, const Index& index, Survey& survey, Seen& seen);
  void survey_operands(const Node& node, const Index& index, Survey& survey, Seen& seen);

  Schedule& schedule_;
  const std::vector<int> leaders_;
  std::set<int> shared_;
  const std::map<int, Guest> guests_;
  std::set<std::pair<int, size_t>> lodged_;
  /// By leader.
  std::map<int, Layout> layouts_;
};

}  // namespace rushlight::schedule
