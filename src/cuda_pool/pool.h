#pragma once

#include <cstdint>

// What capturing libtorch's operators in a CUDA graph needs of c10_cuda, and c10 has no general interface
// for. It is a plugin, so that nothing else needs CUDA's headers or libraries. Without it, no graph has a
// product in it.

namespace rushlight::cuda_pool {

inline constexpr const char* kFile = "librushlight_cuda_pool.so";

}  // namespace rushlight::cuda_pool

extern "C" {

/// The c10::StreamId of a stream that torch has not made.
int64_t rushlight_stream_id(int device, void* stream);
/// From now on, what is allocated on the stream comes from a pool of its own, whose memory is never given
/// back. False if torch's allocator has no such pools.
bool rushlight_begin_pool(int device, void* stream);
void rushlight_end_pool(int device, void* stream);
}
