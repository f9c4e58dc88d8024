#pragma once

#include <vector>

#include "runtime/python/routines.h"

namespace rushlight::runtime {

/// The built-ins that read and set grad mode, inference mode and autocast.
std::vector<Routine> mode_builtins();

/// Raises a TypeError for anything but a dtype.
c10::ScalarType to_dtype(const Value& value);

/// How many inference modes compiled code has entered on this thread, and not left.
size_t inference_mode_depth();
void unwind_inference_modes(size_t depth);

}  // namespace rushlight::runtime
