#pragma once

#include <map>

#include "loops/launches/editing.h"

namespace rushlight::loops {

/// Says which of the instructions outside launches go into one.
///
/// A scalar is the GPU's if it follows from what that has stored, and else the host's. Where the host needs
/// one to go on, it takes the Items that this follows from, and does the rest of the work on those itself. So
/// it waits at most once for each, as eager does, however often it tests them. The outcome of a resident loop
/// counts as one.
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
  void mark_all();
  void follow_host(const Ids& body);
  /// Marks it as if it were resident, and says whether it can be.
  bool try_as_resident(Id structure);
  /// Whether that is a change.
  bool mark(Id id, bool is_steered);
  bool is_unknown(Id id) const { return is_gpus_[id] && !taken_.contains(id); }
  /// Takes it over unless it has a loop, and says whether. Eager reads an Item in a branch only if it goes
  /// there.
  bool take_branch(Id structure);
  void take_sources(Id value, std::set<Id>& visited);
  bool fits_one_block(const Ids& inside, bool is_steered) const;
  /// Itself and those under it, in order, but for what is in launches.
  Ids outside_launches(Id id) const;

  const Routine& routine_;
  const std::set<int>& asserted_sites_;
  std::vector<bool> is_gpus_;
  std::set<Id> resident_;
  std::set<Id> gpus_variables_;
  /// The GPU's values that the host takes over, and the branches.
  std::set<Id> taken_;

  // What `follow_host` has last found.
  /// The values that the host needs to go on, those that it yields, and the resident structures in which the
  /// GPU may hand the call back.
  Ids needs_;
  Ids yields_;
  Ids checks_;
  bool is_one_launch_ = true;
  /// What is assigned to each variable, and the resident structure that assigns to it, if one does.
  std::multimap<Id, Id> assigned_;
  std::map<Id, Id> resident_variables_;
};

}  // namespace rushlight::loops
