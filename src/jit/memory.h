#pragma once

#include <cstddef>
#include <memory>

namespace rushlight::runtime::jit {

struct FreeMemory {
  size_t bytes = 0;
  void operator()(char* memory) const;
};
using Memory = std::unique_ptr<char, FreeMemory>;

/// For arenas and packed weights, which products stream through. A large block is in huge pages where the
/// system has them. Throws std::bad_alloc.
Memory allocate(size_t bytes);

}  // namespace rushlight::runtime::jit
