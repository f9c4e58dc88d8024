#pragma once

#include <c10/core/DeviceType.h>

#include <filesystem>

namespace rushlight::run {

void load_library(const std::filesystem::path& path);

/// Loads the part of torch that serves a kind of device, where that is a library of its own. The program is
/// linked only with the CPU's, so that it starts quickly and on any machine.
void load_backend(c10::DeviceType type);

}  // namespace rushlight::run
