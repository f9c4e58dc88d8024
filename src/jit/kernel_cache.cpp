#include "jit/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <regex>
#include <utility>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rushlight::runtime::jit {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;
constexpr uintmax_t kMostBytes = uintmax_t{128} << 20;
constexpr int kWritesBetweenTrims = 256;

/// Removes the kernels that were used longest ago, and never another file.
void trim(const fs::path& folder) {
  static const auto& ours = *new std::regex(std::string(kKernelPrefix) + R"([0-9a-f]{32}(\.\w{6})?)");
  std::vector<std::tuple<time_t, uintmax_t, fs::path>> kernels;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    struct stat status{};
    if (std::regex_match(entry->path().filename().string(), ours) &&
        lstat(entry->path().c_str(), &status) == 0)
      kernels.emplace_back(status.st_mtime, status.st_size, entry->path());
  }
  std::ranges::sort(kernels, std::greater());
  uintmax_t total = 0;
  for (const auto& [used, bytes, path] : kernels) {
    total += bytes;
    if (total > kMostBytes) unlink(path.c_str());
  }
}

}  // namespace

fs::path cache_directory() {
  // NOLINTBEGIN(concurrency-mt-unsafe)
  if (const char* chosen = std::getenv("RUSHLIGHT_CACHE_DIR")) return chosen;
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "rushlight"), {"HOME", ".cache/rushlight"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root == '/') return fs::path(root) / below;
  }
  // NOLINTEND(concurrency-mt-unsafe)
  return {};
}

std::string digest(std::string_view data) {
  const XXH128_hash_t hash = XXH3_128bits(data.data(), data.size());
  std::string text;
  for (uint64_t half : {hash.high64, hash.low64}) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[(half >> shift) & 15];
  }
  return text;
}

// A file is the digest of its name and object, and then the object.

std::optional<std::string> read_cached_object(const fs::path& directory, const std::string& name) {
  if (directory.empty()) return std::nullopt;
  const int file = open((directory / name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  const bool trusted = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                       (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
                       std::cmp_less(status.st_size, kMostBytes);
  std::string content(trusted ? status.st_size : 0, '\0');
  const bool whole = read(file, content.data(), content.size()) == std::ssize(content);
  if (trusted) futimens(file, nullptr);
  close(file);
  if (!whole || content.size() <= kDigestLength) return std::nullopt;
  std::string object = content.substr(kDigestLength);
  return content.starts_with(digest(name + object)) ? std::optional(std::move(object)) : std::nullopt;
}

void write_cached_object(const fs::path& directory, const std::string& name, std::string_view object) {
  if (directory.empty()) return;
  const fs::path path = directory / name;
  std::error_code ignored;
  if (fs::create_directories(path.parent_path(), ignored))
    fs::permissions(path.parent_path(), fs::perms::owner_all, ignored);
  static std::atomic<unsigned> writes = 0;
  if (writes++ % kWritesBetweenTrims == 0) trim(path.parent_path());
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return;
  const std::string content = digest(name + std::string(object)).append(object);
  const bool whole = write(file, content.data(), content.size()) == std::ssize(content);
  if (close(file) != 0 || !whole || rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
}

}  // namespace rushlight::runtime::jit
