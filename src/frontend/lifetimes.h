#pragma once

#include "frontend/control.h"

// CPython finalises an object as soon as its last reference goes: a generator that stands in a `try` or a
// `with` is closed, and `__del__` is called. Such objects are *watched*. They exist only at compile time, so
// after each expression and statement the evaluator can look for those that nothing reaches any more, and
// evaluate their finalisers there and then.
//
// An exception at run time must find them as they are too. While one is unfinished, each node that may raise
// is *guarded*: it gets a `core::try` of its own, whose handler is an ordinary path of the evaluator. That
// costs much, so it is left out for as long as its finaliser would do nothing.

namespace rushlight::frontend {

struct Watched {
  Val object;
  /// A generator's position. For an instance, 0 until it is Generator::kFinished.
  Cell* state = nullptr;
  /// Nodes are guarded for it even before it has started, and inside a `with` that holds it.
  bool always_guards = false;
  /// How many `with` statements hold it. Those finish it whatever happens.
  int managers = 0;
  /// Whether its finaliser would have done something at some node, and nothing at some other.
  bool has_work = false, was_spared = false;

  // What the latest search that reached it found.
  /// Objects that go at the same time are finalised in this order.
  std::array<int, 3> rank{};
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

/// Call before the generator has a position. Does nothing unless it may need finalising, or guards.
void watch_generator(Context& cx, const Val& generator);
/// Does nothing unless the class of the new object has a `__del__`.
void watch_instance(Context& cx, const Val& object);
/// Starts again with the generator of this frame watched and guarded throughout, unless it already is.
void guard_generator(Context& cx, const Frame& frame);
bool is_guarded(Context& cx, const Frame& frame);
/// Whether the roots from number `first` on, frames aside, hold an object that needs finalising.
bool holds_unfinished(Context& cx, size_t first);

/// Whether something that the program can reach is sure to hold the object.
bool is_held(Context& cx, const Val& object);

/// Finalises what nothing reaches any more.
void finalize_garbage(Context& cx);
/// Call before an exception leaves the function being built, or goes to `cx.handler`.
void unwind_lifetimes(Context& cx);
/// Refuses the path if an object that was made since `start` still needs finalising.
void require_finalized(Context& cx, const Mark& start);
/// Evaluates the body of a `with` statement.
void managed_by(Context& cx, const Val& manager, const Step& body);
/// Forgets the objects that a `with` statement, which began at `start`, has made and finished.
void forget_managed(Context& cx, const Val& manager, const Mark& start);

bool guards_nodes(Context& cx);
/// Whether a cell is the state of an object that is finished wherever a node that is not guarded raises.
bool is_finished_when_unguarded(Context& cx, const Cell* cell);
/// Whether it is the state of a loop or a `with` inside such an object.
bool is_unused_when_unguarded(Context& cx, const Cell* cell);

}  // namespace rushlight::frontend
