#pragma once

#include <functional>

#include "frontend/state/nodes.h"

namespace rushlight::frontend {

// Where paths meet, each cell's values are reduced to one *form*: what they share, with a Hole for each part
// that differs, and a choice for each that is one of several objects. The holes and the choices' selectors
// become the outputs of a block, or the parameters of a loop.
//
// Widening only ever makes a form more general: equal values stay, tuples of one layout widen part by part,
// simple values become a hole whose type grows, objects become options, and all else becomes a Pending. Each
// of those has a bound, so a loop that widens until nothing changes comes to an end. `extract` and `fill`
// visit a form in the same order, which is what pairs a jump's inputs with its target's outputs.

/// The form that covers `form` and `value`, which are those of `cell` if there is one. It is `form` itself
/// when that covers both. For a loop, `loop_start` is its time: what a turn has made is gone in the next.
Val widen(Context& cx, Cell* cell, const Val& form, const Val& value, uint64_t loop_start = 0);
/// The form for a cell that has no value before the loop.
Val first_form(Context& cx, Cell* cell, const Val& value, uint64_t loop_start);
/// `form` with a new value for each hole.
Val fill(Context& cx, const Val& form, const std::function<ir::Value*(ir::Type)>& make_value);
/// Appends the parts of `value` that stand where `form` has holes. `value` is null where there is none.
void extract(Context& cx, const Cell* cell, const Val& form, const Val& value, Inputs& parts);

}  // namespace rushlight::frontend
