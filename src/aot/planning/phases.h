#pragma once

#include <set>

#include "aot/planning/pieces.h"

// A *phase* is a form that the state may have between calls: a cache is None before the first call, and a
// tensor after it. Numbers and sizes start as constants, and tensors as frozen weights. Where a call shows
// that they change, the phase is widened, and planning starts again.

namespace rushlight::aot {

class Phases {
 public:
  /// What is thrown once something has been widened.
  struct StartAgain {};

  explicit Phases(Pieces first) : first_(std::move(first)) { start(); }

  /// Forgets the phases, but not how they were widened.
  void start() { phases_ = {widened(first_)}; }
  int count() const { return static_cast<int>(phases_.size()); }
  const Pieces& operator[](int phase) const { return phases_[phase]; }

  /// The phase that has this state, and its form. It is `count()` if it is still to be added. May throw
  /// StartAgain.
  std::pair<int, Pieces> place(const Pieces& state);
  void add(Pieces form) { phases_.push_back(std::move(form)); }

  /// These throw StartAgain.
  [[noreturn]] void widen(Pieces general);
  [[noreturn]] void let_grow(const std::string& list);
  /// Whether the list of this name is kept stacked, whatever its length.
  bool grows(const std::string& list) const { return growing_.contains(list); }

 private:
  Pieces widened(const Pieces& state) const;

  const Pieces first_;
  std::vector<Pieces> phases_;
  std::vector<Pieces> general_;
  std::set<std::string> growing_;
};

}  // namespace rushlight::aot
