#pragma once

#include <algorithm>

#include "loops/program.h"

// What the passes over a GPU's loop program share.

namespace rushlight::loops {

using Ids = std::vector<Id>;

/// Adds instructions to a finished routine. References into it do not outlive that.
class Editor {
 public:
  explicit Editor(Routine& routine) : routine_(routine) {}
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  Instruction& operator[](Id id) const { return routine_.instructions[id]; }
  Routine& routine() const { return routine_; }

  /// Adds it to the end of `body`, which is not one of the routine's own.
  Id append(Ids& body, Instruction instruction) {
    return body.emplace_back(routine_.add(std::move(instruction)));
  }
  Id integer(Word value) { return append(constants_, {.word = value}); }
  Id apply(Ids& body, Prim prim, Id a, Id b) {
    const bool is_predicate = info(prim).family == primitives::Family::Predicate;
    return append(body, {.opcode = Opcode::Apply,
                         .element = is_predicate ? Element::Bool : (*this)[a].element,
                         .prim = prim,
                         .operands = {a, b}});
  }
  /// Puts the new constants in front.
  void finish() { routine_.body.insert(routine_.body.begin(), constants_.begin(), constants_.end()); }

 private:
  Routine& routine_;
  Ids constants_;
};

/// Whether either the host or a kernel could do it.
constexpr bool is_scalar_work(Opcode opcode) {
  return info(opcode).gives == OpcodeInfo::Gives::Value || opcode == Opcode::Assign;
}

inline bool is_single_block(const Instruction& launch) { return launch.operands.empty(); }

/// Whether it is a When that has only a Return.
inline bool is_check(const Routine& routine, const Instruction& instruction) {
  return instruction.opcode == Opcode::When && instruction.body.size() == 1 &&
         routine.instructions[instruction.body[0]].opcode == Opcode::Return;
}

/// Whether it holds for the instruction, or for one inside it.
template <class Test>
bool contains(const Routine& routine, Id id, const Test& test) {
  const Instruction& instruction = routine.instructions[id];
  return test(instruction) ||
         std::ranges::any_of(instruction.body, [&](Id inner) { return contains(routine, inner, test); });
}

/// Whether an Exit or a Repeat, as `opcode` says, goes to this Block.
inline bool has_jump(const Routine& routine, Id block, Opcode opcode) {
  return contains(routine, block,
                  [&](const Instruction& jump) { return jump.opcode == opcode && jump.word == block; });
}

}  // namespace rushlight::loops
