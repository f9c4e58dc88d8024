#include "jit/gpu/comparison.h"

#include "codegen/gpu/program.h"

namespace rushlight::runtime::jit::gpu {
namespace {

using codegen::gpu::kBlockThreads;

constexpr size_t kPairsInLaunch = 8;

/// A thread takes one word, and one of the bytes after the last word.
constexpr const char* kDiffers = R"(
__device__ __forceinline__ bool differs(long long i, const char* a, const char* b, long long bytes, long long words) {
  const long long rest = 8 * words + i;
  return (i < words && ((const long long*)a)[i] != ((const long long*)b)[i]) || (rest < bytes && a[rest] != b[rest]);
}
)";

constexpr const char* kMessage =
    "a tensor that the backward pass needs has been modified through .data, or by a batch norm, since the "
    "forward pass; modify it "
    "afterwards, or set RUSHLIGHT_GPU=off";

}  // namespace

std::string comparison_source() {
  std::string parameters;
  std::string test;
  for (size_t n = 0; n < kPairsInLaunch; ++n) {
    parameters += c10::str(n > 0 ? ", " : "", "const char* a", n, ", const char* b", n, ", long long bytes",
                           n, ", long long words", n);
    test += c10::str(n > 0 ? " | " : "", "differs(i, a", n, ", b", n, ", bytes", n, ", words", n, ")");
  }
  return c10::str(kDiffers, "extern \"C\" __global__ void __launch_bounds__(", kBlockThreads, ") ",
                  codegen::gpu::Program::name_of(0), "(", parameters,
                  ") {\n  const long long i = blockIdx.x * ", kBlockThreads, "LL + threadIdx.x;\n  if (",
                  test, ") __assertfail(\"", kMessage, "\", \"rushlight\", 0, \"backward pass\", 1);\n}\n");
}

Steps comparisons_of(std::span<const std::pair<at::Tensor, at::Tensor>> pairs) {
  Steps steps;
  for (size_t first = 0; first < pairs.size(); first += kPairsInLaunch) {
    std::array<Word, 4 * kPairsInLaunch> arguments{};
    auto next = arguments.begin();
    Word threads = 1;
    for (const auto& [one, other] : pairs.subspan(first, std::min(kPairsInLaunch, pairs.size() - first))) {
      const auto a = reinterpret_cast<Word>(one.const_data_ptr());
      const auto b = reinterpret_cast<Word>(other.const_data_ptr());
      const auto bytes = static_cast<Word>(one.nbytes());
      const Word words = (a | b) % 8 == 0 ? bytes / 8 : 0;
      next = std::ranges::copy(std::array{a, b, bytes, words}, next).out;
      threads = std::max({threads, words, bytes - 8 * words});
    }
    steps.add_launch(0, (threads - 1) / kBlockThreads + 1, kBlockThreads, arguments);
  }
  return steps;
}

}  // namespace rushlight::runtime::jit::gpu
