#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "values/value.h"

// A function as the interpreter runs it: flat code over registers.
//
// Each IR value but a constant has a register of its own, so one may start at any node once the values
// that are live there are in their registers. A register is cleared after its last use only to free
// memory early: skipping that is harmless.

namespace rushlight::runtime {

/// A register, or `~index` into the constants.
using Operand = int32_t;

class Accelerator;
class Site;
struct Executable;

enum class Opcode : uint8_t {
  /// Runs `site` on the operands: operators and most `py::` nodes.
  Run,
  /// Arithmetic and comparison, with ints and floats done in place and the rest by `site`.
  Binary,
  Not,
  Truth,
  /// `immediate` is the type's bits.
  IsKind,
  Is,
  /// The outputs are consecutive registers.
  Unpack,
  /// `immediate` is the slot.
  Load,
  Store,
  /// Goes to `target` when the operand is false.
  Branch,
  /// Copies the operands into the registers from `output` on, and goes to `target`.
  Jump,
  /// A Jump to the head of a loop, which also polls for an interrupt. `immediate` is set when the operands
  /// must all be read before any is written.
  Repeat,
  /// Does nothing but its releases.
  Release,
  /// `immediate` is the callee's index in the module. A call's outputs are consecutive registers.
  Call,
  Closure,
  Apply,
  Return,
  Raise,
  Refuse,
  /// Lets the accelerator run a region that begins with the next instruction. `immediate` is its head.
  Native,
};

struct Instruction {
  Opcode opcode = Opcode::Release;
  ir::Op op = ir::Op::Constant;
  /// The register of the first output, or -1.
  int32_t output = -1;
  int32_t immediate = 0;
  int32_t target = 0;
  /// The pc of the handler of the nearest `core::try`, or -1, and the register of its parameter.
  int32_t handler = -1;
  int32_t handler_register = -1;
  std::span<const Operand> operands;
  /// The registers to clear afterwards.
  std::span<const Operand> releases;
  Site* site = nullptr;
  const ir::Node* node = nullptr;
};

/// Immutable once made, but for the caches inside its sites.
struct Code {
  Code(const ir::Module& module, const ir::Function& function, Accelerator& accelerator);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  /// Where to resume so that `node` runs next. It may be nested, or a terminator. For a loop this is
  /// before its initial values are moved; the next turn starts at the first node of its region.
  int pc_of(const ir::Node& node) const { return pcs.at(&node); }
  Operand operand_of(const ir::Value& value) const { return operands.at(&value); }

  const ir::Function* function;
  std::vector<Instruction> instructions;
  std::vector<Value> constants;
  /// The parameters come first.
  int register_count = 0;

  std::unordered_map<const ir::Node*, int> pcs;
  std::unordered_map<const ir::Value*, Operand> operands;
  std::deque<std::vector<Operand>> operand_lists;
  std::vector<std::unique_ptr<Site>> sites;
};

/// One activation of a function.
struct Frame {
  const Code& code;
  Value* registers;
  /// The module's slots.
  std::span<Value> state;
  Executable* executable = nullptr;
  /// The pcs strictly between these are in a region that is being interpreted.
  std::pair<int, int> interpreted = {0, 0};

  const Value& read(Operand operand) const {
    return operand >= 0 ? registers[operand] : code.constants[~operand];
  }
  const Value& read(const ir::Value& value) const { return read(code.operand_of(value)); }
};

}  // namespace rushlight::runtime
