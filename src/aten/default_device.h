#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <string_view>

// The device of a factory that is given none. Torch keeps it in a function mode, which only its Python
// binding consults, so the run time has a stack of its own for each thread.

namespace rushlight::runtime {

/// Empty where a factory's default is torch's own.
std::optional<c10::Device> default_device();
/// An empty one hides those beneath it.
void push_default_device(std::optional<c10::Device> device);
size_t default_device_depth();
/// Pops until `depth` remain.
void unwind_default_devices(size_t depth);

/// Whether the function of `torch` behind this qualified operator name follows the default device.
bool follows_default_device(std::string_view name);

}  // namespace rushlight::runtime
