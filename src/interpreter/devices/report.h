#pragma once

#include "interpreter/code.h"
#include "interpreter/devices/origins.h"
#include "values/error.h"

namespace rushlight::runtime::placement {

/// The PlacementError for a mismatch at `node`: both devices, and where each tensor came from.
PythonError report(const Invocation& invocation, const ir::Node& node, const Mismatch& mismatch);

/// Call while handling what `instruction` threw. Does what `rethrow_at` does, but a RuntimeError from an
/// operation that mixes devices becomes a PlacementError.
[[noreturn]] void rethrow_from(const Invocation& invocation, const Frame& frame,
                               const Instruction& instruction);

}  // namespace rushlight::runtime::placement
