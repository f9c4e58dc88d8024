#pragma once

#include "rewrites/sweeps/axes.h"

namespace rushlight::primitives::sweeps {

enum class Role : uint8_t {
  /// It has no rows, mixes them, or is only an index or a view of what is in memory. It stays where it is.
  Outside,
  /// Each of its rows follows from that row of its operands.
  Row,
  /// A Reduce or a Contract that sums over the rows.
  Total,
  /// A Scatter that sends each row where its key says.
  Send,
};

struct Member {
  Role role = Role::Outside;
  /// Where the rows are, as Rows::operand_axes takes it for a Row, and Rows::folded_axes for the others.
  int axis = kNoAxis;
  /// For each operand.
  std::vector<int> along;
  /// So many passes over the rows must have ended before one can compute it.
  int level = 0;
  /// The elements in a row of it, or of the value that a Send takes. For a Total, all of them.
  int64_t width = 1;
  /// Of a Send. Those with one number have the same keys.
  int key = -1;
};

/// What each node of a stretch does with one axis.
class Roles {
 public:
  Roles(const Stretch& stretch, const Rows& rows, const Axis& axis);

  const Member& of(const Node* node) const;
  /// Whether a block of this operand is computed along with the node, rather than read from all of it.
  bool is_inner(const Node& node, size_t operand) const;
  /// The level from which all of a value can be had.
  int level_of_whole(const Node* node) const;
  /// The members of the stretch that must be whole before a pass computes this.
  Nodes wholes_for(const Node& node) const;
  /// The work in one row, in multiply-adds of single floats.
  int64_t cost_of(const Node& node) const;

  const Stretch& stretch;
  const Rows& rows;
  const Axis& axis;
  /// For each number of a key, the elements in a row of all the Sends that have it.
  std::vector<int64_t> key_widths;

 private:
  Member classify(const Node& node);
  std::optional<Member> as_row(const Node& node) const;
  std::optional<Member> as_sum(const Node& node);
  int key_of(const Node& scatter, int rows_axis);
  int64_t per_row(const Shape& shape) const;
  bool has_inner(const Node& node, const Member& member) const;
  void assign_all();

  std::unordered_map<const Node*, Member> members_;
  /// A key is known by the tensor that it is a view of, and the offset and the step along each dimension.
  std::map<std::pair<int, std::vector<Polynomial>>, int> keys_;
  /// Those that too little is sent by to repay sorting.
  std::set<int> minor_keys_;
};

}  // namespace rushlight::primitives::sweeps
