#pragma once

#include <string>
#include <string_view>

#include "loops/program.h"

// The text form of a loop program. Each line is `%name: type = opcode word (operands)`, less the parts that
// the opcode has no use for, and constants stand where they are used:
//
//   loops vector_bytes=32
//   kernel words=2 {
//     buffer @0: float32 at %0
//     %0: int64 = argument 0 ()
//     %1: int64x8 = for 8 (0, 64) {
//       %2: int64 = add (%1, 0)
//       %3: float32x8 = load @0 (%2, 1)
//       store float32x8 @0 (%2, 1, %3)
//     }
//     return done ()
//   }
//
// Any subroutines come before the kernel.

namespace rushlight::loops {

/// Equal for programs that give the same machine code, and for no others. The kernel cache relies on it.
std::string print(const Program& program);

/// Reads and verifies. Throws an ir::ParseError that names the line and column.
Program parse(std::string_view text);

/// Whether the name of an instruction is followed by its type, though it has no value, and by its `prim`.
constexpr bool spells_type(Opcode opcode) {
  return opcode == Opcode::Store || opcode == Opcode::Atomic || opcode == Opcode::Multiply;
}
constexpr bool spells_prim(Opcode opcode) { return opcode == Opcode::Across || opcode == Opcode::Atomic; }

}  // namespace rushlight::loops
