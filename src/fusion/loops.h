#pragma once

#include <string>
#include <vector>

#include "primitives/primitive.h"

// A loop program: what fusion makes of a tensor program, and all that the code generator sees.
// It is imperative, in SSA form but for variables, and says where to use vectors and threads.

namespace rushlight::fusion {

using primitives::Element;
using primitives::Prim;
using primitives::Word;

/// The vector instructions to plan and compile for.
struct Target {
  enum class Isa : uint8_t { Portable, Avx2, Avx512 };

  Isa isa = Isa::Portable;

  int vector_bytes() const { return isa == Isa::Avx512 ? 64 : isa == Isa::Avx2 ? 32 : 16; }
  int vector_registers() const { return isa == Isa::Avx512 ? 32 : 16; }
};

/// An instruction, and the value that it gives, by its place in LoopProgram::instructions.
using Id = int;

/// A scalar operand of an instruction with several lanes is the same in each.
enum class Opcode : uint8_t {
  /// `word`
  Constant,
  /// The call's word number `word`.
  Argument,
  /// (value). Sets the call's word number `word`.
  Yield,
  /// (operands...). The pointwise `prim`.
  Apply,
  /// 0, 1, 2... in the lanes.
  Lane,
  /// (vector). Folds the lanes with `prim`.
  Across,
  /// (offset, stride). Lane l is element `offset + l * stride` of buffer `word`.
  Load,
  /// (offset, stride, value)
  Store,
  /// The address of buffer `word`.
  Address,
  /// (initial value). A variable.
  Declare,
  /// (variable)
  Read,
  /// (variable, value)
  Assign,
  /// (int64 arguments...). The result of service `word`.
  Call,
  /// (begin, end). Runs `body` in steps of `word`; its value is the index. With several lanes it is a
  /// vector loop, in whose last turn the lanes past the end load, store and assign nothing. Vector
  /// loops do not nest.
  For,
  /// (count, grain). Runs `body` on disjoint ranges that cover [0, count), on any threads.
  Parallel,
  /// The range of the enclosing Parallel.
  TaskBegin,
  TaskEnd,
  /// (condition). Runs `body` if it holds.
  When,
  /// Runs `body`, which an Exit leaves and a Repeat restarts.
  Block,
  /// Each names Block `word`.
  Exit,
  Repeat,
  /// With the Status `word`.
  Return,
};

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Element element = Element::Int64;
  /// A power of two. It may be more than one register holds.
  int lanes = 1;
  Prim prim = Prim::Add;
  Word word = 0;
  std::vector<Id> operands;
  std::vector<Id> body;
};

struct Buffer {
  Element element = Element::Float32;
  /// The instruction that gives its address, or -1 for a buffer of `count` elements on the stack.
  Id address = -1;
  int64_t count = 0;
  /// Whether each task has a copy of its own, on its stack.
  bool per_task = false;
};

struct LoopProgram {
  Target target;
  std::vector<Instruction> instructions;
  std::vector<Buffer> buffers;
  std::vector<Id> body;
};

enum class Status : int32_t {
  Done,
  /// A guard failed, so another variant must take this call.
  Mismatch,
  /// The call was given up, without any effect.
  Bailed,
};

/// What a kernel asks of its caller. Each gives 0 when the kernel should bail.
enum class Service : Word {
  /// (number, sizes..., strides...). Makes that output tensor, and gives the address of its data.
  Allocate,
  /// (bytes). Memory that lasts until the kernel returns.
  Scratch,
  /// (task, environment, count, grain). Calls `task(environment, begin, end)` from the thread pool.
  Parallel,
  /// (from, to, the members of a Packing...)
  Pack,
  /// Checks for an interrupt, and gives the number of turns until the next check.
  Poll,
};

/// The right operand of a product, laid out as [ceil(columns / panel)][rows][panel] and padded with zeros.
struct Packing {
  Word element_bytes;
  Word rows;
  Word columns;
  Word row_stride;
  Word column_stride;
  Word panel;

  auto operator<=>(const Packing&) const = default;
};

struct Caller {
  Word (*serve)(Caller* self, Service service, const Word* arguments) noexcept;
};

using Kernel = Status (*)(Word* words, Caller* caller);
using Task = void (*)(const Word* environment, Word begin, Word end);

/// Equal for equal programs, and for no others.
std::string to_text(const LoopProgram& program);

}  // namespace rushlight::fusion
