#pragma once

#include <optional>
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
  /// The earlier processor to which this one adds only dot products, and whose kernels serve where there are
  /// none to speed up.
  std::optional<int> base;
};

struct Target {
  std::string_view name;
  std::string_view triple;
  /// The library picks one at run time, in aot/runtime/processor.h. All have the instructions of the first.
  std::span<const Processor> processors;
};

/// A library may be called on a small stack: an audio thread's, or the 64 kB that WebAssembly gets.
constexpr schedule::Machine in_library(Vectors vectors) {
  schedule::Machine machine = machine_with(vectors);
  machine.stack_bytes = 8 << 10;
  machine.row_stack_bytes = 2 << 10;
  return machine;
}

/// A row of a panel is one line of the cache: a tile's width with AVX2, and one vector with AVX-512.
constexpr schedule::Machine x86_machine(Vectors vectors) {
  schedule::Machine machine = in_library(vectors);
  machine.shared_panel_bytes = 64;
  return machine;
}

constexpr schedule::Machine neon_machine() {
  schedule::Machine machine = in_library(Vectors::Portable);
  machine.vector_registers = 32;
  machine.multiplies_by_lane = true;
  machine.lacks_pair_dots = true;
  return machine;
}

/// LLVM would finish each sum of an unrolled turn before the next, with more values live than there are
/// registers.
constexpr schedule::Machine wasm_machine() {
  schedule::Machine machine = in_library(Vectors::Portable);
  machine.unrolls_terms = false;
  return machine;
}

constexpr schedule::Machine with_dots(schedule::Machine machine, bool of_bfloat16 = false) {
  machine.has_fused_dots = true;
  machine.has_bfloat16_dots = of_bfloat16;
  return machine;
}

inline constexpr Processor kX86[] = {
    {"sse2", "x86-64", "", x86_machine(Vectors::Portable)},
    {"avx2", "x86-64-v3", "", x86_machine(Vectors::Avx2)},
    {"avx512", "x86-64-v4", "", x86_machine(Vectors::Avx512)},
    {"avx2-vnni", "x86-64-v3", "+avxvnni", with_dots(x86_machine(Vectors::Avx2)), 1},
    {"avx512-vnni", "x86-64-v4", "+avx512vnni", with_dots(x86_machine(Vectors::Avx512)), 2},
    {"avx512-bf16", "x86-64-v4", "+avx512vnni,+avx512bf16",
     with_dots(x86_machine(Vectors::Avx512), /*of_bfloat16=*/true), 4}};
inline constexpr Processor kArm[] = {{"neon", "generic", "+neon", neon_machine()},
                                     {"neon-dot", "generic", "+neon,+dotprod", with_dots(neon_machine()), 0}};
inline constexpr Processor kApple[] = {{"neon-dot", "generic", "+neon,+dotprod", with_dots(neon_machine())}};
inline constexpr Processor kWasm[] = {
    {"simd128", "generic", "+simd128,+nontrapping-fptoint,+bulk-memory", wasm_machine()}};

inline constexpr Target kTargets[] = {{"x86_64-linux", "x86_64-unknown-linux-gnu", kX86},
                                      {"aarch64-linux", "aarch64-unknown-linux-gnu", kArm},
                                      {"wasm32", "wasm32-unknown-wasi", kWasm},
                                      {"x86_64-windows", "x86_64-w64-windows-gnu", kX86},
                                      {"aarch64-macos", "arm64-apple-macosx11.0.0", kApple}};

}  // namespace rushlight::codegen
