#pragma once

#include <set>
#include <unordered_map>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// What a turn of a run-time loop makes is gone when the next begins, as the loop's body is evaluated once.
// Most such objects can become run-time ones. A generator, a module or a container with attributes cannot, so
// at the end of the turn it is *handed over*: its state is copied into a *twin*, which counts as made before
// the loop, and which takes its place in all that refers to it. The loop then carries the twin's cells.
//
// A twin is known by its *path*: the cell from before the loop, and the references from there, that lead to
// the object. Each evaluation of the body thus finds the same twins, and the loop's forms settle. Objects
// that were shared stay shared, as one handover gives each a single twin.
//
// It is done only on request. A loop first loses such an object to a Pending, and reading that asks the next
// pass to hand the cell over. If some object then can have no twin, the loop is marked, and never tries
// again.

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

}  // namespace rushlight::frontend
