#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// Where several layers in a row make tensors too large for the caches, and treat each item of a batch by
/// itself, puts them in a loop over a few items at a time. Each slab then goes through all those layers while
/// it is in the cache, and the temporaries shrink to a slab's. It acts only on sizes that are constants.
void run_in_slabs(Program& program);

}  // namespace rushlight::primitives
