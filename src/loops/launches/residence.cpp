#include "loops/launches/residence.h"

#include <utility>

namespace rushlight::loops {

Residence::Residence(const Routine& routine, const std::set<int>& asserted_sites)
    : routine_(routine), asserted_sites_(asserted_sites), is_gpus_(routine.instructions.size()) {
  spread_fully();
  find_resident(routine.body);
  spread_fully();
}

bool Residence::is_assertion(const Instruction& instruction) const {
  if (instruction.opcode == Opcode::When)
    return instruction.body.size() == 1 && is_assertion(routine_.instructions[instruction.body[0]]);
  return instruction.opcode == Opcode::Return &&
         asserted_sites_.contains(kernel::Outcome::of(static_cast<int32_t>(instruction.word)).site);
}

void Residence::spread_fully() {
  do {
    spread(routine_.body, false);
  } while (std::exchange(has_spread_, false));
}

void Residence::spread(const Ids& body, bool is_steered) {
  const auto mark = [&](Id id) {
    has_spread_ |= !is_gpus_[id];
    is_gpus_[id] = true;
  };
  for (const Id id : body) {
    const Instruction& instruction = routine_.instructions[id];
    if (instruction.opcode == Opcode::Launch) continue;
    const bool is_gpus =
        is_steered || (is_resident(id) && this->is_steered(id)) ||
        (instruction.opcode == Opcode::Load &&
         routine_.buffers[instruction.word].place != Buffer::Place::Table) ||
        std::ranges::any_of(instruction.operands, [&](Id operand) { return is_gpus_[operand]; });
    if (is_gpus) mark(id);
    if (is_gpus && instruction.opcode == Opcode::Assign) mark(instruction.operands[0]);
    spread(instruction.body, is_steered || (is_gpus && (is_resident(id) || is_assertion(instruction))));
  }
}

Ids Residence::outside_launches(Id id) const {
  Ids found = {id};
  for (size_t i = 0; i < found.size(); ++i) {
    const Instruction& instruction = routine_.instructions[found[i]];
    if (instruction.opcode != Opcode::Launch)
      found.insert(found.end(), instruction.body.begin(), instruction.body.end());
  }
  return found;
}

bool Residence::is_steered(Id id) const {
  return std::ranges::any_of(outside_launches(id), [&](Id inner) {
    const Instruction& instruction = routine_.instructions[inner];
    return instruction.opcode == Opcode::When && is_gpus_[inner] && !is_assertion(instruction);
  });
}

bool Residence::fits_one_block(Id id) const {
  const Ids inside = outside_launches(id);
  const bool is_hosts = !is_steered(id);
  return std::ranges::all_of(inside, [&](Id inner) {
    const Instruction& instruction = routine_.instructions[inner];
    switch (instruction.opcode) {
      case Opcode::Launch:
        return is_single_block(routine_, instruction);
      case Opcode::Exit:
      case Opcode::Repeat:
        return std::ranges::count(inside, instruction.word) > 0;
      case Opcode::Apply:
        // The host and the GPU must agree on the way through, and their maths libraries differ.
        return !is_hosts || is_gpus_[inner] || instruction.prim < Prim::Exp ||
               instruction.prim > Prim::Softplus;
      case Opcode::Multiply:
      case Opcode::Yield:
        return false;
      default:
        return true;
    }
  });
}

void Residence::find_resident(const Ids& body) {
  for (const Id id : body) {
    const Instruction& instruction = routine_.instructions[id];
    if (instruction.opcode != Opcode::When && instruction.opcode != Opcode::Block) continue;
    if (fits_one_block(id)) {
      resident_.insert(id);
    } else {
      find_resident(instruction.body);
    }
  }
}

}  // namespace rushlight::loops
