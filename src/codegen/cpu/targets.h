#pragma once

#include <span>
#include <string_view>

#include "codegen/cpu/machines.h"

// What a standalone library can be built for.

namespace rushlight::codegen {

/// A set of instructions, and the machine that its kernels are planned for.
struct Processor {
  std::string_view name;
  /// As LLVM spells them.
  std::string_view cpu;
  std::string_view features;
  schedule::Machine machine;
};

struct Target {
  std::string_view name;
  std::string_view triple;
  /// The library picks one at run time. Each has the instructions of those before it.
  std::span<const Processor> processors;
};

inline constexpr Processor kX86[] = {{"sse2", "x86-64", "", machine_with(Vectors::Portable)},
                                     {"avx2", "x86-64-v3", "", machine_with(Vectors::Avx2)},
                                     {"avx512", "x86-64-v4", "", machine_with(Vectors::Avx512)}};
inline constexpr Processor kArm[] = {{"neon", "generic", "+neon", machine_with(Vectors::Portable)}};
inline constexpr Processor kWasm[] = {
    {"simd128", "generic", "+simd128,+nontrapping-fptoint,+bulk-memory", machine_with(Vectors::Portable)}};

inline constexpr Target kTargets[] = {{"x86_64-linux", "x86_64-unknown-linux-gnu", kX86},
                                      {"aarch64-linux", "aarch64-unknown-linux-gnu", kArm},
                                      {"wasm32", "wasm32-unknown-wasi", kWasm},
                                      {"x86_64-windows", "x86_64-w64-windows-gnu", kX86},
                                      {"aarch64-macos", "arm64-apple-macosx11.0.0", kArm}};

}  // namespace rushlight::codegen
