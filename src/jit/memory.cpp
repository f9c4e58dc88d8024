#include "jit/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace rushlight::runtime::jit {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr size_t kSmallestMapped = kHugePage / 4;
constexpr std::align_val_t kCacheLine{64};

}  // namespace

void FreeMemory::operator()(char* memory) const {
  if (bytes < kSmallestMapped) return operator delete(memory, kCacheLine);
  munmap(memory, bytes);
}

Memory allocate(size_t bytes) {
  if (bytes < kSmallestMapped) return Memory(static_cast<char*>(operator new(bytes, kCacheLine)), {bytes});
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  bytes = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* memory = static_cast<char*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(memory + bytes, kHugePage - lead);
  madvise(memory, bytes, MADV_HUGEPAGE);
  return Memory(memory, {bytes});
}

}  // namespace rushlight::runtime::jit
