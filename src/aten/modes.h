#pragma once

#include <vector>

#include "aten/builtins.h"

namespace rushlight::runtime {

/// The built-ins that read and set grad mode, inference mode and autocast.
std::vector<Routine> mode_builtins();

/// Those that read and set which kernels torch may use. See backends.cpp.
std::vector<Routine> backend_builtins();
/// Those that read and set the default device, and the current one of an accelerator. See devices.cpp.
std::vector<Routine> device_builtins();
/// What the dispatcher does around the kernel of a custom operator. See custom_operators.cpp.
std::vector<Routine> library_builtins();
/// `copy.deepcopy` of tensors. See copying.cpp.
std::vector<Routine> copy_builtins();
/// The methods of `torch.Generator`. See generators.cpp.
std::vector<Routine> generator_builtins();
/// Those that open and close the level of dual tensors. See derivatives/duals.cpp.
std::vector<Routine> dual_builtins();

/// Raises a TypeError for anything but a bool.
bool to_bool(const Value& value);
/// Raises a TypeError for anything but a dtype.
c10::ScalarType to_dtype(const Value& value);

/// How many inference modes compiled code has entered on this thread, and not left.
size_t inference_mode_depth();
void unwind_inference_modes(size_t depth);

}  // namespace rushlight::runtime
