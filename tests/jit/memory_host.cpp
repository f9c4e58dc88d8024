// `host MODEL SIZE...` runs a model on one input until it is steady. It prints how many blocks some calls
// then allocate, how many as many new tensors take, and by how many bytes loading and running raised the
// resident memory.

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <malloc.h>
#include <rushlight/rushlight.h>

#include <atomic>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace {

std::atomic<size_t> blocks = 0;

/// Libraries' code does not count.
int64_t resident_bytes() {
  malloc_trim(0);
  std::ifstream maps("/proc/self/smaps");
  int64_t kilobytes = 0;
  bool is_library = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.find('-') < line.find(' ')) is_library = line.find(".so") != std::string::npos;
    if (line.starts_with("Rss:") && !is_library) kilobytes += std::stoll(line.substr(line.find(' ')));
  }
  return kilobytes << 10;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t size) noexcept { return ++blocks, __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ++blocks, __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

int main(int argc, char** argv) {
  constexpr int kCalls = 32;
  std::vector<int64_t> sizes;
  for (int i = 2; i < argc; ++i) sizes.push_back(std::stoll(argv[i]));
  const std::vector<c10::IValue> inputs = {at::ones(sizes)};
  const int64_t before = resident_bytes();
  rushlight::Module model = rushlight::load(argv[1]);
  for (int call = 0; call < kCalls; ++call) model.forward(inputs);
  blocks = 0;
  for (int call = 0; call < kCalls; ++call) model.forward(inputs);
  const size_t for_calls = blocks.exchange(0);
  for (int call = 0; call < kCalls; ++call) at::empty(sizes);
  const size_t for_tensors = blocks;
  std::cout << for_calls << ' ' << for_tensors << ' ' << resident_bytes() - before << '\n';
}
