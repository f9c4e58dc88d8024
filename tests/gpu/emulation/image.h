// What the double of NVRTC gives as a cubin, and the double of the driver loads.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulation {

/// A shared object for the host follows this, and then what ptxas said of the source.
struct Image {
  static constexpr uint64_t kMagic = 0x6e69627563736f68;

  uint64_t magic = kMagic;
  int architecture = 0;
  /// Whether it stands for PTX, which any later architecture loads.
  int is_virtual = 0;
  size_t source_hash = 0;
  size_t object_bytes = 0, log_bytes = 0;
};

}  // namespace emulation
