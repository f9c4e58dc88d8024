#pragma once

#include <span>
#include <vector>

#include "values/value.h"

// Frees the reference cycles that counting cannot.
//
// Only a store into a container that something else holds can close a cycle. Such a store looks a short way
// for a path back, and records the stored value as a *suspect* unless it is sure that there is none. Now and
// then, and at the end of the call, all that the suspects reach is searched for values that nothing outside
// holds. Suspects belong to a thread, which so reads only what its own call could: no lock is needed.

namespace rushlight::runtime {

/// A function value that holds other values.
class Capturing {
 public:
  virtual std::span<const Value> captured() const = 0;

 protected:
  ~Capturing() = default;
};

/// The suspects in a module's state, between its calls. Whatever guards the state guards this.
/// It must be destroyed after the state.
class StandingCycles {
 public:
  StandingCycles() = default;
  StandingCycles(const StandingCycles&) = delete;
  StandingCycles& operator=(const StandingCycles&) = delete;
  ~StandingCycles();

 private:
  friend class CycleScope;
  std::vector<Value> suspects_;
};

/// Stores are watched while one of these is open on the thread. The end of the outermost frees the cycles
/// that are garbage by then, so it should outlast the call's arguments and results.
class CycleScope {
 public:
  /// With `standing` it acts as the outermost, and leaves there the cycles that are still in use at its end.
  explicit CycleScope(StandingCycles* standing = nullptr);
  CycleScope(const CycleScope&) = delete;
  CycleScope& operator=(const CycleScope&) = delete;
  ~CycleScope();

 private:
  StandingCycles* standing_;
  /// Those of the scopes around it, which wait.
  std::vector<Value> outer_suspects_;
};

inline constexpr ir::Type kHolders =
    Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Slice | Kind::Object | Kind::Function;

void look_for_cycle(const c10::intrusive_ptr_target& holder, const Value& item);

/// Call for each value that is put into an existing list, dict, set or object.
inline void note_store(const c10::intrusive_ptr_target& holder, const Value& item) {
  if (item.is(kHolders)) look_for_cycle(holder, item);
}

}  // namespace rushlight::runtime
