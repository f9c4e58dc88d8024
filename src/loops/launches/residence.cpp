#include "loops/launches/residence.h"

#include <utility>

namespace rushlight::loops {

Residence::Residence(const Routine& routine, const std::set<int>& asserted_sites)
    : routine_(routine), asserted_sites_(asserted_sites), is_gpus_(routine.instructions.size()) {
  // Each of the searches here only ever adds to one set, and so ends.
  for (size_t known = -1; known != taken_.size();) {
    known = taken_.size();
    mark_all();
    // A program that is one launch has one wait at its end for all these.
    if (!is_one_launch_) {
      for (const Id check : checks_) take_branch(check);
      needs_.insert(needs_.end(), yields_.begin(), yields_.end());
    }
    std::set<Id> visited;
    for (const Id value : needs_) take_sources(value, visited);
  }
}

void Residence::mark_all() {
  gpus_variables_.clear();
  // A variable may turn out to be the GPU's only after it has been read.
  for (size_t known = -1; known != gpus_variables_.size();) {
    known = gpus_variables_.size();
    is_gpus_.assign(is_gpus_.size(), false);
    resident_.clear();
    resident_variables_.clear();
    needs_ = yields_ = checks_ = {};
    assigned_.clear();
    is_one_launch_ = true;
    follow_host(routine_.body);
  }
}

bool Residence::is_assertion(const Instruction& instruction) const {
  if (is_check(routine_, instruction)) return is_assertion(routine_.instructions[instruction.body[0]]);
  return instruction.opcode == Opcode::Return &&
         asserted_sites_.contains(kernel::Outcome::of(static_cast<int32_t>(instruction.word)).site);
}

bool Residence::mark(Id id, bool is_steered) {
  const Instruction& instruction = routine_.instructions[id];
  const bool reads_tensor =
      instruction.opcode == Opcode::Load && routine_.buffers[instruction.word].place != Buffer::Place::Table;
  const auto is_hidden = [&](Id operand) { return is_unknown(operand) || gpus_variables_.contains(operand); };
  if (is_gpus_[id] || !(is_steered || reads_tensor || gpus_variables_.contains(id) ||
                        std::ranges::any_of(instruction.operands, is_hidden)))
    return false;
  if (instruction.opcode == Opcode::Assign) gpus_variables_.insert(instruction.operands[0]);
  return is_gpus_[id] = true;
}

void Residence::follow_host(const Ids& body) {
  for (const Id id : body) {
    const Instruction& instruction = routine_.instructions[id];
    const Opcode opcode = instruction.opcode;
    const bool is_structure = opcode == Opcode::When || opcode == Opcode::Block;
    if (is_scalar_work(opcode)) {
      mark(id, /*is_steered=*/false);
      if (opcode == Opcode::Assign) assigned_.emplace(instruction.operands[0], instruction.operands[1]);
    } else if (is_structure && !taken_.contains(id) && try_as_resident(id)) {
      resident_.insert(id);
      const auto fails = [&](const Instruction& inner) {
        return inner.opcode == Opcode::Return && !is_assertion(inner);
      };
      if (is_gpus_[id] && contains(routine_, id, fails)) checks_.push_back(id);
    } else if (opcode == Opcode::Yield) {
      yields_.push_back(instruction.operands[0]);
    } else {
      needs_.insert(needs_.end(), instruction.operands.begin(), instruction.operands.end());
      if (is_structure || opcode == Opcode::Multiply ||
          (opcode == Opcode::Launch && !is_single_block(instruction)))
        is_one_launch_ = false;
      if (opcode != Opcode::Launch) follow_host(instruction.body);
    }
  }
}

bool Residence::try_as_resident(Id structure) {
  const Ids inside = outside_launches(structure);
  if (!fits_one_block(inside, /*is_steered=*/true)) return false;
  const std::set<Id> variables_before = gpus_variables_;
  bool is_steered = false;
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const Id id : inside) {
      const Instruction& instruction = routine_.instructions[id];
      has_changed |= mark(id, is_steered);
      is_steered |= instruction.opcode == Opcode::When && is_gpus_[id] && !is_assertion(instruction);
    }
  }
  const bool fits = fits_one_block(inside, is_steered);
  for (const Id id : inside) {
    const Instruction& instruction = routine_.instructions[id];
    if (fits && instruction.opcode == Opcode::Assign)
      resident_variables_[instruction.operands[0]] = structure;
    if (!fits) is_gpus_[id] = false;
  }
  if (!fits) gpus_variables_ = variables_before;
  return fits;
}

bool Residence::take_branch(Id structure) {
  if (contains(routine_, structure, [](const Instruction& inner) { return inner.opcode == Opcode::Repeat; }))
    return false;
  taken_.insert(structure);
  return true;
}

void Residence::take_sources(Id value, std::set<Id>& visited) {
  if (!is_unknown(value) || !visited.insert(value).second) return;
  const Instruction& instruction = routine_.instructions[value];
  if (instruction.opcode == Opcode::Apply && instruction.prim != Prim::Item) {
    for (const Id operand : instruction.operands) take_sources(operand, visited);
  } else if (instruction.opcode == Opcode::Read && !resident_variables_.contains(instruction.operands[0])) {
    const auto [first, end] = assigned_.equal_range(instruction.operands[0]);
    for (auto one = first; one != end; ++one) take_sources(one->second, visited);
  } else if (instruction.opcode != Opcode::Read ||
             !take_branch(resident_variables_.at(instruction.operands[0]))) {
    taken_.insert(value);
  }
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
        return is_single_block(instruction);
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
