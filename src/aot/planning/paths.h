#pragma once

#include <deque>

#include "aot/planning/handover.h"
#include "lowering/whole.h"

namespace rushlight::aot {

/// One lowering of a method.
struct Lowered {
  using Outcome = lowering::Whole::Outcome;

  lowering::Whole whole;
  Handed handed;
  Example example;
  lowering::Course course;
  /// It is for the calls on which another has speculated wrongly.
  bool is_cautious = false;
  std::map<int, int> symbols_by_word;
  /// How many primitives it has.
  int volume = 0;

  /// What to tell the user of a failure. If a loop has been written out, that is what kept it from being a
  /// loop.
  std::pair<const ir::Node*, std::string> cause_of(const ir::Node* node, const std::string& reason) const {
    if (whole.detour.first == nullptr || whole.detour.second == reason) return {node, reason};
    return {whole.detour.first, whole.detour.second + ". So a loop is written out, and " + reason};
  }
  bool returns() const { return whole.outcome == Outcome::Returns; }
  bool is_refused() const { return whole.outcome == Outcome::Refused; }
};

/// Lowers a method for one example at a time, along each path that the data may take.
class Paths {
 public:
  static constexpr size_t kMostPaths = 64;

  struct Task {
    const Model& model;
    const ir::Method& method;
    Phases& phases;
    int phase = 0;
    /// The nodes that have capacities, in all methods.
    std::vector<const ir::Node*>& capacities;
    std::optional<int64_t> capacity;
  };

  Paths(const Task& task, const Pieces& arguments);

  /// The lowerings that serve the example. Those that it takes are made if it `may_lower`, and otherwise it
  /// gives nothing. Throws Refusal, or Phases::StartAgain.
  std::optional<std::vector<const Lowered*>> cover(const Example& example, bool may_lower,
                                                   size_t most_paths = kMostPaths);
  /// Whether the guards of that one hold.
  bool admits(const Lowered& one, const Example& example) const;

  [[noreturn]] void refuse(const Lowered& one, const ir::Node* node, const std::string& reason) const;

  Calls calls;
  std::deque<Lowered> made;

 private:
  struct Way {
    lowering::Course course;
    bool is_cautious = false;
    decltype(lowering::Whole::detour) detour;
  };

  const Lowered* find(const Example& example, const Way& way) const;
  Lowered attempt(const lowering::Course& course);
  Lowered lower_somehow(const lowering::Course& course);
  std::optional<Lowered> lower_splitting(Lowered& failed, bool splits_loops);
  Lowered lower_cautiously(lowering::Course course);
  int symbol_of_capacity(const ir::Node* node);

  const Task task_;
  lowering::Survey survey_;
  std::vector<int> slots_;
  size_t work_ = 0;
  size_t most_work_ = 0;
  /// What the first lowering that returned had to split.
  std::optional<std::set<const ir::Node*>> usual_splits_;
};

}  // namespace rushlight::aot
