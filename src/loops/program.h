#pragma once

#include <set>
#include <vector>

#include "primitives/primitive.h"

// A loop program: a schedule written out, and all that a code generator sees. It is imperative, in SSA form
// but for variables, and says where to use vectors and threads.

namespace rushlight::loops {

using primitives::Element;
using primitives::Prim;
using primitives::Word;

/// An instruction, and the value that it gives, by its place in Routine::instructions. A variable or a block
/// has a lower id than the loops, steps and tasks that come after it.
using Id = int;

enum class Opcode : uint8_t {
#define OPCODE(enumerator, ...) enumerator,
#include "loops/opcodes.def"
#undef OPCODE
};

struct OpcodeInfo {
  enum class Gives : uint8_t {
    /// A value and nothing else, so it may go if that is not used.
    Value,
    ValueAndEffect,
    Effect,
    Body,
  };
  /// What `word` is.
  enum class Means : uint8_t { Nothing, Number, Buffer, Service, Block, Outcome };

  std::string_view name;
  /// -1 where it varies.
  int operands;
  Gives gives;
  Means word;
};
inline constexpr OpcodeInfo kOpcodes[] = {
#define OPCODE(enumerator, name, operands, gives, word) \
  {name, operands, OpcodeInfo::Gives::gives, OpcodeInfo::Means::word},
#include "loops/opcodes.def"
#undef OPCODE
};
constexpr const OpcodeInfo& info(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)]; }

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Element element = Element::Int64;
  /// A power of two. It may be more than one register holds.
  int lanes = 1;
  Prim prim = Prim::Add;
  Word word = 0;
  std::vector<Id> operands;
  std::vector<Id> body;

  auto operator<=>(const Instruction&) const = default;
};

struct Buffer {
  enum class Place : uint8_t {
    Nowhere,
    /// At the address that an instruction gives.
    Address,
    /// It has `count` elements on the stack.
    Stack,
    /// The same, but that each task has a copy of its own.
    PerTask,
    /// It has `count` elements, `offset` bytes into the workspace of the thread that runs the task.
    Workspace,
    /// It is never written, and holds the int64s in `table`.
    Table,
  };

  Element element = Element::Float32;
  Place place = Place::Nowhere;
  Id address = -1;
  int64_t count = 0;
  int64_t offset = 0;
  std::vector<Word> table;

  auto operator<=>(const Buffer&) const = default;
};

/// It is called as a kernel::Kernel.
struct Routine {
  int word_count = 0;
  /// Those that stand in no body count for nothing.
  std::vector<Instruction> instructions;
  std::vector<Buffer> buffers;
  std::vector<Id> body;

  Id add(Instruction instruction) {
    instructions.push_back(std::move(instruction));
    return static_cast<Id>(instructions.size()) - 1;
  }
  auto operator<=>(const Routine&) const = default;
};

struct Program {
  /// The width of the machine's vectors that it was planned for.
  int vector_bytes = 0;
  /// Or for a GPU, the threads of each block.
  int block_threads = 0;
  /// Each may invoke those before it.
  std::vector<Routine> subroutines;
  Routine kernel;
};

/// The words of a call that the kernel reads by their numbers.
std::set<int> words_read(const Program& program);

/// Calls `visit` with the id of every instruction under `body`, each before those inside it.
template <class Visit>
void walk(const Routine& routine, const std::vector<Id>& body, const Visit& visit) {
  for (Id id : body) {
    visit(id);
    walk(routine, routine.instructions[id].body, visit);
  }
}

}  // namespace rushlight::loops
