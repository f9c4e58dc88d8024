#pragma once

#include "frontend/emit.h"

// Where paths meet, each cell's values are reduced to one *form*: what they share, with a Hole for
// each part that differs. The holes become the outputs of a block, or the parameters of a loop.

namespace rushlight::frontend {

/// The form that covers `form` and `value`, which are those of `cell` if there is one. It is `form`
/// itself when that covers both.
Val widen(Context& cx, Cell* cell, const Val& form, const Val& value);
/// `form` with a new value for each hole.
Val fill(const Val& form, const std::function<ir::Value*(ir::Type)>& make_value);
/// Appends the parts of `value` that stand where `form` has holes. `value` is null where there is none.
void extract(Context& cx, const Val& form, const Val& value, Inputs& parts);

/// Continues where the label's edges meet, with the present path among them, and gives their merged
/// value. With no edges, no path goes on. `target` is the If that they leave, or else null.
Val land(Context& cx, Label& label, ir::Node* target = nullptr);

}  // namespace rushlight::frontend
