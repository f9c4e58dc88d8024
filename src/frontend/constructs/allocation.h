#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Taking charge of new objects. See fresh.h.

/// Takes charge of a new container or instance. The result may be a run-time copy of it.
/// `detail` tells apart the sites of one expression.
Val allocate(Context& cx, const Val& object, const void* detail = nullptr);
/// Takes charge of the containers that CPython has just built, at any depth.
Val adopt(Context& cx, Val result);

}  // namespace rushlight::frontend
