#pragma once

#include "loops/launches/editing.h"

namespace rushlight::loops {

/// Gives a *cell*, 8 bytes at the end of the arena, to each scalar and variable that is used outside its
/// Launch. One more holds the code of a failure that is no assertion, which the host waits for. The cells are
/// the only memory that the host then loads.
///
/// A buffer on the stack stays there, in shared memory, if it is one kernel's and fits. The others follow the
/// cells.
void pass_through_cells(Routine& routine, const std::set<int>& asserted_sites);

}  // namespace rushlight::loops
