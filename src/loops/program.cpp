#include "loops/program.h"

namespace rushlight::loops {

std::set<int> words_read(const Program& program) {
  const Routine& kernel = program.kernel;
  std::set<int> words;
  walk(kernel, kernel.body, [&](Id id) {
    const Instruction& instruction = kernel.instructions[id];
    if (instruction.opcode == Opcode::Argument) words.insert(static_cast<int>(instruction.word));
    if (instruction.opcode != Opcode::InvokeEach) return;
    for (std::span<const Word> table = kernel.buffers[instruction.word].table; !table.empty();) {
      const size_t count = program.subroutines[table[0]].word_count;
      for (const Word source : table.subspan(1, count)) words.insert(static_cast<int>(source));
      table = table.subspan(1 + count);
    }
  });
  return words;
}

}  // namespace rushlight::loops
