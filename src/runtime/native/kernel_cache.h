#pragma once

#include <optional>
#include <string>
#include <string_view>

// Object files on disk, so that a second process starts warm. They are kept in RUSHLIGHT_CACHE_DIR,
// or else in the user's cache folder. A cache that cannot be used is never an error.

namespace rushlight::runtime::native {

/// A kernel's name is this and a digest.
inline constexpr std::string_view kKernelPrefix = "kernel_";

/// 32 hexadecimal digits.
std::string digest(std::string_view data);

/// Empty if it is absent or damaged, or if another user could have written it.
std::optional<std::string> read_cached_object(const std::string& name);
void write_cached_object(const std::string& name, std::string_view object);

}  // namespace rushlight::runtime::native
