#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A cached function is computed anew for as long as nothing could tell. See caches.h.

/// Call before an object of this site is changed or given away. Restarts if a cache should have kept it.
void require_own(Context& cx, const Site* site);
/// Starts again with the cache of this key as state of the program.
[[noreturn]] void keep_results(Context& cx, uint64_t key);

}  // namespace rushlight::frontend
