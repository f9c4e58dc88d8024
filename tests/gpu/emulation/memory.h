// A device's memory, handed out as by torch's caching allocator: a freed block is at once given again for the
// stream that it came from, whatever other streams still have queued.
#pragma once

#include <memory>

#include "streams.h"

namespace emulation {

/// Between a device's address and the host's. No process has memory at the first.
inline void* flip(const void* address) {
  constexpr uintptr_t kDeviceBit = uintptr_t{1} << 55;
  return address == nullptr ? nullptr
                            : reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kDeviceBit);
}

struct Block;

class Allocation {
 public:
  /// For the device's current stream. Throws std::bad_alloc.
  Allocation(int device, size_t bytes);
  Allocation(const Allocation&) = delete;
  ~Allocation();

  void* address() const;
  /// It then stays until that stream has done what is queued when it is freed.
  void record_stream(Stream& stream) { users_.push_back(&stream); }

 private:
  std::shared_ptr<Block> block_;
  std::vector<Stream*> users_;
};

}  // namespace emulation
