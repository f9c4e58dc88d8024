#pragma once

#include "frontend/context.h"

// What a turn of a run-time loop makes is gone when the next begins, as the loop's body is evaluated once.
// Most such objects can become run-time ones. A generator, a module or a container with attributes cannot, so
// at the end of the turn it is *handed over*: its state is copied into a *twin*, which counts as made before
// the loop, and which takes its place in all that refers to it. The loop then carries the twin's cells.

namespace rushlight::frontend {

class Handover {
 public:
  /// `start` is the time of the mark before the loop.
  Handover(Context& cx, uint64_t start);

  /// Call at the end of a turn, with what has been written since the loop began.
  void run(const Mark& before);
  /// Whether the cell is a twin's, and so has no value before the loop.
  bool owns(const Cell* cell) const { return owned_.contains(cell); }
  /// `form` is what the loop makes of `value` in `cell`. Where it has lost an object, this gives a form that
  /// asks the next pass for a handover when it is read.
  Val offer(Cell* cell, const Val& form, const Val& value);

 private:
  class Move;

  Context& cx_;
  uint64_t start_;
  /// Has a site once handing over has failed for this loop.
  uint64_t key_;
  std::unordered_map<uint64_t, Val> twins_;
  std::unordered_map<uint64_t, Cell*> cells_;
  std::set<const Cell*> owned_;
  NameSet is_twin_;
};

/// Has the next pass hand over what loops leave in this cell. Returns whether that is new.
bool ask_for_handover(Context& cx, const Cell* cell);

}  // namespace rushlight::frontend
