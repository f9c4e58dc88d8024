#pragma once

#include <set>

#include "fusion/memory_plan.h"
#include "fusion/stages.h"

namespace rushlight::fusion {

using Index = std::vector<Polynomial>;

/// Where the elements of a value are.
struct Layout {
  int buffer = -1;
  std::vector<Polynomial> strides;

  Polynomial offset_of(const Index& index) const;
};

/// One place that a loop reads or writes.
struct Access {
  /// -1 where the loop uses its index as a number.
  int buffer = -1;
  /// Empty when only the offset is known.
  Index index;
  Polynomial offset;
  bool writes = false;
};

/// What computing one element takes.
struct Survey {
  std::vector<Access> accesses;
  int64_t cost = 0;
  /// The type that should fill a vector.
  Element narrowest = Element::Float64;
};

/// Knows the layout of each value in memory, and emits the code for one element of any value.
class Elements {
 public:
  Elements(const primitives::Program& program, Writer& writer);

  /// That of the node's buffer. A new buffer has its dimensions in `order`, outermost first, or else
  /// in row-major order.
  Layout& layout_of(const Node& node, const std::vector<int>& order = {});
  void set_layout(const Node& node, Layout layout) { layouts_[leaders_[node.id]] = std::move(layout); }
  Layout new_layout(const Node& like, std::vector<int> order = {});
  bool has_layout(const Node& node) const { return layouts_.contains(leaders_[node.id]); }
  bool share_buffer(const Node& a, const Node& b) const { return leaders_[a.id] == leaders_[b.id]; }
  /// Whether no other value, and so no output, is in its buffer.
  bool owns_buffer(const Node& node) const {
    return node.prim != Prim::Output && !shared_.contains(leaders_[node.id]);
  }

  /// The element of `node` at `index`: loaded, or computed if the node is inline.
  Id get(const Node& node, const Index& index);
  /// The same, computed from its operands wherever it lives.
  Id compute(const Node& node, const Index& index);
  /// The place that the indices of a gather or a scatter name.
  Index pick(std::span<Node* const> indices, const Index& index);
  /// What `get` or `compute` would do.
  Survey survey(const Node& node, const Index& index, bool computing);

  Id load(int buffer, const Polynomial& offset);
  void store(int buffer, const Polynomial& offset, Id value);
  /// Until `forget`, loads from this buffer give `value`.
  void forward(int buffer, Id value) { forwarded_[buffer] = value; }
  /// Call on leaving the body in which elements were emitted, and after a store.
  void forget_elements() { known_.clear(); }
  void forget() {
    known_.clear();
    forwarded_.clear();
  }

  /// The polynomial's value in the call being lowered, with the loop indices at 0.
  int64_t hint(const Polynomial& polynomial) const;
  bool is_invariant(const Polynomial& polynomial) const;
  const Node& node(int id) const { return program_.nodes[id]; }

  Writer& writer;
  const Stages stages;
  MemoryPlan memory;

 private:
  using Seen = std::set<std::pair<int, Index>>;
  void survey_use(const Node& node, const Index& index, Survey& survey, Seen& seen);
  void survey_operands(const Node& node, const Index& index, Survey& survey, Seen& seen);

  const primitives::Program& program_;
  const std::vector<int> leaders_;
  std::set<int> shared_;
  std::map<int, Layout> layouts_;
  std::map<std::pair<int, Index>, Id> known_;
  std::map<int, Id> forwarded_;
};

/// An index tensor that only counts stays a polynomial, so that whole rows are moved at once.
std::optional<Polynomial> counting_index(const Node& node, const Index& index);
/// An operand may be a scalar.
Index index_for(const Node& operand, const Index& index);
Index map_index(const primitives::IndexMap& map, const Index& index);
Polynomial row_major_offset(const primitives::Shape& shape, const Index& index);

}  // namespace rushlight::fusion
