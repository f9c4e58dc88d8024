#pragma once

#include "freezing/snapshot.h"

namespace rushlight::freezing {

/// Works out the operations whose inputs are all constant, and keeps their results in constant slots.
void fold_tensors(Snapshot& snapshot);

}  // namespace rushlight::freezing
