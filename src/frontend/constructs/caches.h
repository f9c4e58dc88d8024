#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Functions under `functools.lru_cache`. A call is compiled in the first of these ways that no result can
// tell from Python's:
//
// - On constants, with no effects, it runs when compiling, through Python's own cache.
// - Where it only computes numbers, and nothing changes what it returns, it is computed anew each time.
// - Else the cache is a dict of the program's state, which follows Python's. See prelude/caches.py.

/// `cache` is the `Cache` of `wrapper`.
Val call_cached(Context& cx, const Val& wrapper, const Val& cache, const Arguments& arguments);

}  // namespace rushlight::frontend
