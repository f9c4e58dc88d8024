#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Merging, where paths meet. Each edge of a label has the cells that its path wrote. The journal is undone to
// the label's start, so that a cell which an edge did not write shows the value that it had on that edge too.
// Then, cell by cell, the edges' values are widened to one form (forms.h). Each edge's jump gets an input for
// every hole of the form, the node that they leave gets an output, and the form, filled with those outputs,
// is written to the cell.
//
// Afterwards each cell stands for its value on whichever path ran, and all that the paths agreed on is still
// known at compile time. A fact survives only if every edge has it. Merging does not fail: what cannot be
// merged becomes a Pending, which matters only if it is read. A label with one jump just before it makes no
// IR.

/// Continues where the label's edges meet, with the present path among them, and gives their merged
/// value. With no edges, no path goes on. `target` is the If that they leave, or else null.
Val land(Context& cx, Label& label, ir::Node* target = nullptr);

}  // namespace rushlight::frontend
