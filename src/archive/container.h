#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// The safetensors layer of a file: named blobs and texts, the format version and the checksums.

namespace rushlight::archive {

inline constexpr int kNewestVersion = 2;

struct Blob {
  /// Safetensors' name for it, such as "F32".
  std::string dtype = "U8";
  std::vector<int64_t> shape;
  std::string_view bytes;
};

struct Container {
  /// The oldest that has all that the file uses.
  int version = 1;
  std::map<std::string, Blob> blobs;
  std::map<std::string, std::string> texts;
};

void write_container(const Container& container, const std::function<void(std::string_view)>& sink);

/// Throws an ArchiveError that says what a file is, unless it starts as ours do. Its two ends are enough.
void require_our_kind(std::string_view file);

/// The blobs point into `file`. Throws an ArchiveError that says what the file is, or what is wrong with it.
Container read_container(std::string_view file);

}  // namespace rushlight::archive
