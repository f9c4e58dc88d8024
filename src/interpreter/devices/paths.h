#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <tuple>
#include <vector>

#include "ir/graph.h"

namespace rushlight::runtime::placement {

/// Chooses the outcome of each test that depends on tensors' elements, over as many runs of a program as it
/// takes to try both outcomes in every situation.
class Paths {
 public:
  /// Begins a run. False when nothing is left to try.
  bool next();

  /// `situation` is a hash of what matters about the values that are live at `test`.
  bool decide(const ir::Node& test, uint64_t situation);

  /// Ends a run. After one that `failed`, a later run takes the way round its last decision.
  void finish(bool failed);

 private:
  using Outcome = std::tuple<const ir::Node*, uint64_t, bool>;

  struct Untried {
    Outcome outcome;
    /// The decisions that lead there, itself included.
    std::vector<bool> route;
  };

  bool choose(const ir::Node& test, uint64_t situation);

  std::set<Outcome> tried_;
  /// The same, whatever the situation.
  std::set<std::pair<const ir::Node*, bool>> covered_;
  /// Those that a run which came to its end has taken, and those that led only to errors.
  std::set<Outcome> survived_;
  std::set<Outcome> fatal_;
  std::deque<Untried> untried_;
  /// The route of the next run, if that is settled.
  std::optional<std::vector<bool>> detour_ = std::vector<bool>();

  // Of the present run.
  std::vector<bool> route_;
  std::vector<Outcome> taken_;
  /// The outcomes of each test so far.
  std::map<const ir::Node*, std::vector<bool>> history_;
  std::minstd_rand random_;
};

}  // namespace rushlight::runtime::placement
