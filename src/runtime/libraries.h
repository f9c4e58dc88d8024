#pragma once

#include <c10/core/DeviceType.h>

#include <filesystem>

namespace rushlight::runtime {

/// Loads a shared library, so that it registers its operators. Throws std::runtime_error.
void load_library(const std::filesystem::path& path);

/// Loads the part of torch that serves this kind of device, since rushlight links only the CPU's.
/// Throws c10::Error if torch was built without it.
void load_backend(c10::DeviceType type);

}  // namespace rushlight::runtime
