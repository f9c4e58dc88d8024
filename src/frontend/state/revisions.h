#pragma once

#include "frontend/values/cell.h"

namespace rushlight::frontend {

// Copying a container's items into its cell at every write would make building a table quadratic. So the real
// container is changed in place, and its cell gets a *revision*: the items that it began with, and how many
// of a shared list of edits have been made since. A merge reads the items off the container. An undo that
// comes to a revision refills the container from the start, and makes those edits again.
//
// A revision that is in a cell is always the last of its history, and the container agrees with it. Only the
// journal holds earlier ones.

/// What to write to `content` once `function(*arguments)` has changed its container. Calling that again on
/// the same items must do the same.
Val revised(const Cell& content, const Val& function, const Val& arguments);

/// The cell's value, which for a container is now its items as a tuple, or a Pending.
const Val& value_in(Cell* cell);
/// Makes the container agree with its cell, which has been set to an earlier or a merged value.
void restore_container(Cell* content);

}  // namespace rushlight::frontend
