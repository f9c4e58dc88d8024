#pragma once

#include "freezing/snapshot.h"

namespace rushlight::freezing {

/// Works out the operations whose inputs are all constant, and keeps their results in constant slots.
/// With `ignores_autocast` products and reductions are among them, as in a weight with a low-rank update.
void fold_tensors(Snapshot& snapshot, bool ignores_autocast);

}  // namespace rushlight::freezing
