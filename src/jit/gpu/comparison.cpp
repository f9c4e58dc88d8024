#include "jit/gpu/comparison.h"

#include "codegen/gpu/program.h"

namespace rushlight::runtime::jit::gpu {

static_assert(codegen::gpu::kBlockThreads == 512);

const char* const kComparisonSource = R"(
extern "C" __global__ void __launch_bounds__(512) kernel_0(const char* a, const char* b, long long bytes,
                                                           long long words) {
  const long long i = blockIdx.x * 512LL + threadIdx.x;
  const long long rest = 8 * words + i;
  if ((i < words && ((const long long*)a)[i] != ((const long long*)b)[i]) || (rest < bytes && a[rest] != b[rest])) {
    __assertfail("a tensor that the backward pass needs has been modified through .data since the forward pass; "
                 "modify it afterwards, or set RUSHLIGHT_GPU=off", "rushlight", 0, "backward", 1);
  }
}
)";

void add_comparison(Steps& steps, const void* memory, const void* copy, size_t bytes) {
  const auto first = reinterpret_cast<Word>(memory);
  const auto second = reinterpret_cast<Word>(copy);
  const auto length = static_cast<Word>(bytes);
  const Word words = (first | second) % 8 == 0 ? length / 8 : 0;
  const Word threads = std::max(words, length - 8 * words);
  steps.add_launch(0, (threads - 1) / codegen::gpu::kBlockThreads + 1,
                   std::array{first, second, length, words});
}

}  // namespace rushlight::runtime::jit::gpu
