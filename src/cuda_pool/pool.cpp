#include "cuda_pool/pool.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

namespace {

/// Torch numbers its own from 1.
c10::MempoolId_t pool_of(void* stream) { return {0, reinterpret_cast<uintptr_t>(stream)}; }

/// Older versions of torch take any use of a pool for a capture.
template <class Allocator>
void mark_capture(Allocator& allocator, c10::DeviceIndex device, bool begins) {
  if constexpr (requires { allocator.markCaptureBegin(device); })
    begins ? allocator.markCaptureBegin(device) : allocator.markCaptureEnd(device);
}

}  // namespace

int64_t rushlight_stream_id(int device, void* stream) {
  return c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(stream),
                                          static_cast<c10::DeviceIndex>(device))
      .id();
}

bool rushlight_begin_pool(int device, void* stream) {
  auto& allocator = *c10::cuda::CUDACachingAllocator::get();
  if (allocator.name() != "native") return false;
  const auto index = static_cast<c10::DeviceIndex>(device);
  allocator.beginAllocateToPool(index, pool_of(stream),
                                [stream](cudaStream_t each) { return each == stream; });
  mark_capture(allocator, index, true);
  return true;
}

void rushlight_end_pool(int device, void* stream) {
  auto& allocator = *c10::cuda::CUDACachingAllocator::get();
  const auto index = static_cast<c10::DeviceIndex>(device);
  mark_capture(allocator, index, false);
  allocator.endAllocateToPool(index, pool_of(stream));
}
