#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

namespace rushlight::archive {

/// Private, writable memory that is aligned for any tensor, and lives while anything shares `data`.
struct Bytes {
  std::shared_ptr<char> data;
  size_t size = 0;

  std::string_view view() const { return {data.get(), size}; }
};

Bytes copy_bytes(std::string_view bytes);

/// Maps a large file copy-on-write, and reads any other.
Bytes read_file(const std::filesystem::path& path);

/// Writes beside `path` and renames into place, so that a failure leaves the old file, and a process that
/// has it mapped is not disturbed. `produce` is given a function that appends bytes.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::function<void(std::string_view)>&)>& produce);

}  // namespace rushlight::archive
