// Any bytes are an array or are refused, and an array is written as it was read.

#include "run/npy.h"

#include <cstdlib>
#include <stdexcept>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace npy = rushlight::npy;
  at::Tensor tensor;
  try {
    tensor = npy::parse({reinterpret_cast<const char*>(data), size});
  } catch (const std::runtime_error&) {
    return 0;
  }
  const std::string file = npy::serialize(tensor);
  if (npy::serialize(npy::parse(file)) != file) std::abort();
  return 0;
}
