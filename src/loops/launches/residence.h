#pragma once

#include "loops/launches/editing.h"

namespace rushlight::loops {

/// Says which of the instructions outside launches go into one.
///
/// A scalar is the GPU's if it follows from what that has stored since the host last had to wait for it, and
/// else the host's. One wait thus serves for all that a program does with the numbers that it has read by
/// then.
///
/// A branch or a loop is *resident* if one block can run all of it. The host still goes through those of its
/// scalars that are its own, and so knows the outcome without waiting. If the GPU's scalars steer it, all in
/// it is the GPU's.
class Residence {
 public:
  Residence(const Routine& routine, const std::set<int>& asserted_sites);

  /// For a variable, or an Assign to it: whether any of its values is.
  bool is_gpus(Id id) const { return is_gpus_[id]; }
  /// Of a When or a Block that stands in no other which is.
  bool is_resident(Id id) const { return resident_.contains(id); }
  /// Whether it is a Return at an asserted site, or a When that has only that.
  bool is_assertion(const Instruction& instruction) const;

 private:
  void follow_host(const Ids& body);
  /// Marks it as if it were resident, and says whether it can be.
  bool try_as_resident(Id structure);
  void mark(Id id, bool is_steered);
  bool needs_unknown(const Instruction& instruction) const;
  bool fits_one_block(const Ids& inside, bool is_steered) const;
  /// Itself and those under it, in order, but for what is in launches.
  Ids outside_launches(Id id) const;

  const Routine& routine_;
  const std::set<int>& asserted_sites_;
  std::vector<bool> is_gpus_;
  std::set<Id> resident_;
  std::set<Id> gpus_variables_;
  /// The GPU's values that the host has not waited for, at the point that has been reached.
  std::set<Id> unknown_;
};

}  // namespace rushlight::loops
