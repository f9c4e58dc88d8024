#include "loops/launches/residence.h"

#include <tuple>

namespace rushlight::loops {

Residence::Residence(const Routine& routine, const std::set<int>& asserted_sites)
    : routine_(routine), asserted_sites_(asserted_sites), is_gpus_(routine.instructions.size()) {
  // A variable may turn out to be the GPU's only after it has been read.
  for (size_t known = -1; known != gpus_variables_.size();) {
    known = gpus_variables_.size();
    resident_.clear();
    unknown_.clear();
    follow_host(routine.body);
  }
}

bool Residence::is_assertion(const Instruction& instruction) const {
  if (instruction.opcode == Opcode::When)
    return instruction.body.size() == 1 && is_assertion(routine_.instructions[instruction.body[0]]);
  return instruction.opcode == Opcode::Return &&
         asserted_sites_.contains(kernel::Outcome::of(static_cast<int32_t>(instruction.word)).site);
}

bool Residence::needs_unknown(const Instruction& instruction) const {
  return std::ranges::any_of(instruction.operands, [&](Id operand) {
    return unknown_.contains(operand) || gpus_variables_.contains(operand);
  });
}

void Residence::mark(Id id, bool is_steered) {
  const Instruction& instruction = routine_.instructions[id];
  const bool reads_tensor =
      instruction.opcode == Opcode::Load && routine_.buffers[instruction.word].place != Buffer::Place::Table;
  is_gpus_[id] = is_steered || reads_tensor || gpus_variables_.contains(id) || needs_unknown(instruction);
  if (!is_gpus_[id]) return;
  unknown_.insert(id);
  if (instruction.opcode == Opcode::Assign) gpus_variables_.insert(instruction.operands[0]);
}

void Residence::follow_host(const Ids& body) {
  for (const Id id : body) {
    const Instruction& instruction = routine_.instructions[id];
    const bool is_structure = instruction.opcode == Opcode::When || instruction.opcode == Opcode::Block;
    if (is_scalar_work(instruction.opcode)) {
      mark(id, /*is_steered=*/false);
    } else if (is_structure && try_as_resident(id)) {
      resident_.insert(id);
    } else {
      is_gpus_[id] = false;
      if (needs_unknown(instruction)) unknown_.clear();
      if (instruction.opcode != Opcode::Launch) follow_host(instruction.body);
    }
  }
}

bool Residence::try_as_resident(Id structure) {
  const Ids inside = outside_launches(structure);
  if (!fits_one_block(inside, /*is_steered=*/true)) return false;
  const std::pair before(unknown_, gpus_variables_);
  bool is_steered = false;
  for (size_t known = -1; known != unknown_.size() + gpus_variables_.size();) {
    known = unknown_.size() + gpus_variables_.size();
    for (const Id id : inside) {
      const Instruction& instruction = routine_.instructions[id];
      mark(id, is_steered);
      if (instruction.opcode == Opcode::When && is_gpus_[id] && !is_assertion(instruction)) is_steered = true;
    }
  }
  if (!fits_one_block(inside, is_steered)) {
    std::tie(unknown_, gpus_variables_) = before;
    return false;
  }
  const auto fails = [&](const Instruction& inner) {
    return inner.opcode == Opcode::Return && !is_assertion(inner);
  };
  if (is_steered && contains(routine_, structure, fails)) unknown_.clear();
  return true;
}

Ids Residence::outside_launches(Id id) const {
  Ids found = {id};
  if (routine_.instructions[id].opcode == Opcode::Launch) return found;
  for (const Id inner : routine_.instructions[id].body)
    std::ranges::copy(outside_launches(inner), std::back_inserter(found));
  return found;
}

bool Residence::fits_one_block(const Ids& inside, bool is_steered) const {
  return std::ranges::all_of(inside, [&](Id id) {
    const Instruction& instruction = routine_.instructions[id];
    const Prim prim = instruction.prim;
    switch (instruction.opcode) {
      case Opcode::Launch:
        return is_single_block(routine_, instruction);
      case Opcode::Exit:
      case Opcode::Repeat:
        return std::ranges::count(inside, instruction.word) > 0;
      case Opcode::Apply:
        // What both the host and the GPU compute must come out the same, and their maths libraries differ.
        return is_steered || is_gpus_[id] ||
               (prim != Prim::MulAdd && (prim < Prim::Exp || prim > Prim::Softplus));
      case Opcode::Multiply:
      case Opcode::Yield:
        return false;
      default:
        return true;
    }
  });
}

}  // namespace rushlight::loops
