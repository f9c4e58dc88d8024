#pragma once

#include "interpreter/code.h"
#include "interpreter/devices/origins.h"

namespace rushlight::runtime {

/// Call while handling what `instruction` threw. Does what `rethrow_at` does, but a RuntimeError from an
/// operation that mixes devices becomes a PlacementError.
[[noreturn]] void rethrow_from(const placement::Invocation& invocation, const Frame& frame,
                               const Instruction& instruction);

}  // namespace rushlight::runtime
