#pragma once

#include <compare>
#include <memory>
#include <set>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// What the evaluator holds, as CPython's stack and frames would, and the objects that it must finalise once
// nothing does. lifetimes.h says how.

struct Watched {
  static constexpr int kAlive = 0;
  /// The newest root lets go first, and it drops its variables in order.
  struct Rank {
    int minus_root = 0, variable = 0, order_found = 0;
    auto operator<=>(const Rank&) const = default;
  };

  Val object;
  /// A generator's position. For an instance, kAlive until it is Generator::kFinished.
  Cell* state = nullptr;
  /// Nodes are guarded for it even before it has started, and inside a `with` that holds it.
  bool always_guards = false;
  /// How many `with` statements hold it. Those finish it whatever happens.
  int managers = 0;
  /// Whether its finaliser would have done something at some node, and nothing at some other.
  bool has_work = false, was_spared = false;

  // What the latest search that reached it found.
  /// Objects that go at the same time are finalised in this order.
  Rank rank;
  /// Lifetimes::merges at that time, if the search was sure of it.
  int sure_at = -1;
  /// The cells through which it has ever been reached.
  std::set<const Cell*> holders;
  /// The handlers of the exceptions whose tracebacks hold it, by the times of their labels.
  std::set<uint64_t> tracebacks;
};

struct Lifetimes {
  /// One of: a value on CPython's stack, a variable of the evaluator's own, a running frame.
  struct Root {
    Val value;
    const Cell* cell = nullptr;
    const Frame* frame = nullptr;
  };

  std::vector<Root> roots;
  std::vector<std::shared_ptr<Watched>> watched;
  /// The handlers that are running, and the latest that was reached, by the times of their labels.
  std::vector<uint64_t> handlers;
  uint64_t caught = 0;
  /// When the function of the IR that is being built began. What is older outlasts it.
  uint64_t function_start = 0;
  /// How often paths have met.
  int merges = 0;
  /// Whether a node has gone without a guard because a finaliser would have done nothing.
  bool spared_guards = false;
};

/// Drops, at the end of its scope, the roots that were added meanwhile.
class RootScope {
 public:
  explicit RootScope(Context& cx) : roots_(cx.lifetimes.roots), size_(roots_.size()) {}
  RootScope(const RootScope&) = delete;
  RootScope& operator=(const RootScope&) = delete;
  ~RootScope() { roots_.resize(size_); }

 private:
  std::vector<Lifetimes::Root>& roots_;
  size_t size_;
};

/// Makes `value` a root until the end of the innermost RootScope.
inline const Val& hold(Context& cx, const Val& value) {
  if (value) cx.lifetimes.roots.push_back({.value = value});
  return value;
}

}  // namespace rushlight::frontend
