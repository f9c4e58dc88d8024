#include "values/recursion.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

#include "values/error.h"

namespace rushlight::runtime {
namespace {

constexpr int kDeepest = 10000;
/// Shallower calls skip the look at the stack, which reads /proc on the main thread.
constexpr int kSurelyFits = 8;
/// Left for the operators that the deepest frame calls.
constexpr size_t kReserve = size_t{512} * 1024;

thread_local int depth = 0;

uintptr_t lowest_safe_address() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(lowest) + std::min(kReserve, size / 2);
}

bool stack_is_low() {
  thread_local const uintptr_t limit = lowest_safe_address();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < limit;
}

}  // namespace

RecursionGuard::RecursionGuard() {
  if (depth >= kSurelyFits && (depth >= kDeepest || stack_is_low())) {
    raise("RecursionError", "maximum recursion depth exceeded");
  }
  ++depth;
}

RecursionGuard::~RecursionGuard() { --depth; }

}  // namespace rushlight::runtime
