#pragma once

#include <c10/core/DeviceType.h>

#include <filesystem>

namespace rushlight::runtime {

/// Loads a shared library, so that it registers its operators. Throws std::runtime_error.
void load_library(const std::filesystem::path& path);

/// Loads the part of torch that serves this kind of device, since rushlight links only the CPU's.
/// Then prepares the device. Throws c10::Error if torch was built without it, or it cannot be used.
void load_backend(c10::DeviceType type);

/// Call before a tensor goes to this kind of device, as torch's Python binding initialises one at its first
/// use. Throws what the initialiser does.
void prepare_device(c10::DeviceType type);

/// Gives false if it must be asked again the next time. Without one, the device's library is only loaded.
using DeviceInitializer = bool (*)(c10::DeviceType);
void set_device_initializer(DeviceInitializer initializer);

}  // namespace rushlight::runtime
