#include "aten/hidden_writes.h"

#include <array>
#include <atomic>

namespace rushlight::runtime {
namespace {

/// A storage has no room for a count, so those whose addresses hash alike share one.
std::atomic<uint32_t>& count_for(const at::TensorBase& tensor) {
  static constexpr size_t kPrime = 65521;
  static std::array<std::atomic<uint32_t>, kPrime> counts;
  return counts[reinterpret_cast<uintptr_t>(tensor.storage().unsafeGetStorageImpl()) % kPrime];
}

}  // namespace

void note_hidden_write(const at::TensorBase& tensor) {
  if (!tensor.is_cpu() && tensor.has_storage()) count_for(tensor).fetch_add(1, std::memory_order_relaxed);
}

uint32_t hidden_write_count(const at::TensorBase& tensor) {
  return count_for(tensor).load(std::memory_order_relaxed);
}

}  // namespace rushlight::runtime
