#pragma once

#include "interpreter/devices/origins.h"
#include "values/error.h"

namespace rushlight::runtime::placement {

/// The PlacementError for a mismatch at `node`: both devices, and where each tensor came from.
PythonError report(const Invocation& invocation, const ir::Node& node, const Mismatch& mismatch);

}  // namespace rushlight::runtime::placement
