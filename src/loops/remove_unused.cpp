#include "loops/remove_unused.h"

#include <ranges>

namespace rushlight::loops {
namespace {

struct Uses {
  std::vector<bool> values;
  std::vector<bool> buffers;
};

/// Backwards, since a value's users come after it.
void sweep(Routine& routine, std::vector<Id>& body, Uses& uses) {
  for (Id id : std::views::reverse(body)) {
    Instruction& instruction = routine.instructions[id];
    if (info(instruction.opcode).gives == OpcodeInfo::Gives::Value && !uses.values[id]) continue;
    uses.values[id] = true;
    sweep(routine, instruction.body, uses);
    for (Id operand : instruction.operands) uses.values[operand] = true;
    if (info(instruction.opcode).word != OpcodeInfo::Means::Buffer) continue;
    uses.buffers[instruction.word] = true;
    if (const Id address = routine.buffers[instruction.word].address; address >= 0)
      uses.values[address] = true;
  }
  std::erase_if(body, [&](Id id) { return !uses.values[id]; });
}

}  // namespace

void remove_unused(Routine& routine) {
  Uses uses{std::vector<bool>(routine.instructions.size()), std::vector<bool>(routine.buffers.size())};
  sweep(routine, routine.body, uses);
  for (size_t number = 0; number < routine.buffers.size(); ++number) {
    if (!uses.buffers[number]) routine.buffers[number] = {};
  }
}

}  // namespace rushlight::loops
