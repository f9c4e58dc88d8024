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
  return machine;
}

/// LLVM would finish each sum of an unrolled turn before the next, with more values live than there are
/// registers.
constexpr schedule::Machine wasm_machine() {
  schedule::Machine machine = in_library(Vectors::Portable);
  machine.unrolls_terms = false;
  return machine;
}

inline constexpr Processor kX86[] = {{"sse2", "x86-64", "", x86_machine(Vectors::Portable)},
                                     {"avx2", "x86-64-v3", "", x86_machine(Vectors::Avx2)},
                                     {"avx512", "x86-64-v4", "", x86_machine(Vectors::Avx512)}};
inline constexpr Processor kArm[] = {{"neon", "generic", "+neon", neon_machine()}};
inline constexpr Processor kWasm[] = {
    {"simd128", "generic", "+simd128,+nontrapping-fptoint,+bulk-memory", wasm_machine()}};

inline constexpr Target kTargets[] = {{"x86_64-linux", "x86_64-unknown-linux-gnu", kX86},
                                      {"aarch64-linux", "aarch64-unknown-linux-gnu", kArm},
                                      {"wasm32", "wasm32-unknown-wasi", kWasm},
                                      {"x86_64-windows", "x86_64-w64-windows-gnu", kX86},
                                      {"aarch64-macos", "arm64-apple-macosx11.0.0", kArm}};

}  // namespace rushlight::codegen
