#pragma once

#include "loops/launches/editing.h"

namespace rushlight::loops {

/// Says which of the instructions outside launches could be inside one, and which must be.
///
/// A value is the GPU's if it follows from what that has stored, and else the host's. A branch or a loop is
/// *resident* if one block can run all of it. The host still goes through the scalars of such a one that are
/// its own, and so knows its outcome without waiting. If the GPU's values steer it, all in it is the GPU's.
class Residence {
 public:
  Residence(const Routine& routine, const std::set<int>& asserted_sites);

  /// For a variable, or an Assign to it: whether any of its values is. For a When: whether its condition is.
  bool is_gpus(Id id) const { return is_gpus_[id]; }
  /// Of a When or a Block that stands in no other which is.
  bool is_resident(Id id) const { return resident_.contains(id); }
  /// Whether it is a Return at an asserted site, or a When that has only that.
  bool is_assertion(const Instruction& instruction) const;

 private:
  void spread(const Ids& body, bool is_steered);
  void spread_fully();
  void find_resident(const Ids& body);
  bool fits_one_block(Id id) const;
  bool is_steered(Id id) const;
  /// Those under `id` and itself, but for what is in launches.
  Ids outside_launches(Id id) const;

  const Routine& routine_;
  const std::set<int>& asserted_sites_;
  std::vector<bool> is_gpus_;
  std::set<Id> resident_;
  bool has_spread_ = false;
};

}  // namespace rushlight::loops
