#include "runtime/native/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rushlight::runtime::native {
namespace {

constexpr size_t kDigestLength = 32;

/// Empty when there is no cache.
std::filesystem::path path_of(const std::string& name) {
  const char* directory = std::getenv("RUSHLIGHT_CACHE_DIR");  // NOLINT(concurrency-mt-unsafe)
  return directory == nullptr || *directory == '\0' ? std::filesystem::path()
                                                    : std::filesystem::path(directory) / name;
}

}  // namespace

std::string digest(std::string_view data) {
  const XXH128_hash_t hash = XXH3_128bits(data.data(), data.size());
  std::string text;
  for (uint64_t half : {hash.high64, hash.low64}) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[(half >> shift) & 15];
  }
  return text;
}

// A file is the digest of its name and object, and then the object.

std::optional<std::string> read_cached_object(const std::string& name) {
  const int file = open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  const bool trusted = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                       (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  std::string content(trusted ? status.st_size : 0, '\0');
  const bool whole = read(file, content.data(), content.size()) == std::ssize(content);
  close(file);
  if (!whole || content.size() <= kDigestLength) return std::nullopt;
  std::string object = content.substr(kDigestLength);
  return content.starts_with(digest(name + object)) ? std::optional(std::move(object)) : std::nullopt;
}

void write_cached_object(const std::string& name, std::string_view object) {
  const std::filesystem::path path = path_of(name);
  if (path.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return;
  const std::string content = digest(name + std::string(object)).append(object);
  const bool whole = write(file, content.data(), content.size()) == std::ssize(content);
  if (close(file) != 0 || !whole || rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
}

}  // namespace rushlight::runtime::native
