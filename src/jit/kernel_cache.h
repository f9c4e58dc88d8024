#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// Object files on disk, so that a second process starts warm. They are kept in RUSHLIGHT_CACHE_DIR,
// or else in the user's cache folder. A cache that cannot be used is never an error.

namespace rushlight::runtime::jit {

/// A kernel's name is this and a digest.
inline constexpr std::string_view kKernelPrefix = "kernel_";

/// Empty when there is no cache. It reads the environment, which the host may be changing, so it is not for
/// the compiler's thread.
std::filesystem::path cache_directory();

/// 32 hexadecimal digits.
std::string digest(std::string_view data);

/// Empty if it is absent or damaged, or if another user could have written it.
std::optional<std::string> read_cached_object(const std::filesystem::path& directory,
                                              const std::string& name);
void write_cached_object(const std::filesystem::path& directory, const std::string& name,
                         std::string_view object);

}  // namespace rushlight::runtime::jit
