#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "schedule/machine.h"

// The processors that this back end compiles for. It is only a header, so that it needs no plugin.

namespace rushlight::codegen {

/// Each has the instructions of those before it.
enum class Vectors : uint8_t { Portable, Avx2, Avx512 };
inline constexpr std::string_view kVectorNames[] = {"portable", "avx2", "avx512"};
inline constexpr int kVectorBytes[] = {16, 32, 64};
/// SSE2 has 16, but needs some for products and copies. So does an engine that runs WebAssembly on x86.
inline constexpr int kVectorRegisters[] = {12, 16, 32};

constexpr schedule::Machine machine_with(Vectors vectors) {
  return {.vector_bytes = kVectorBytes[static_cast<int>(vectors)],
          .vector_registers = kVectorRegisters[static_cast<int>(vectors)],
          .thread_cost = 32'000,
          .first_cache_bytes = 32 << 10,
          .second_cache_bytes = vectors == Vectors::Avx512 ? 1 << 20 : 512 << 10,
          .stack_bytes = 32 << 10,
          .row_stack_bytes = 32 << 10};
}

/// Those for a loop program with vectors of this width.
inline Vectors vectors_of_width(int bytes) {
  const int* found = std::ranges::find(kVectorBytes, bytes);
  if (found == std::end(kVectorBytes))
    throw std::runtime_error("no processor has vectors of " + std::to_string(bytes) + " bytes");
  return static_cast<Vectors>(found - kVectorBytes);
}

inline Vectors host_vectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq"))
    return Vectors::Avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Vectors::Avx2;
#endif
  return Vectors::Portable;
}

}  // namespace rushlight::codegen
