#include "fusion/loops.h"

#include <sstream>

namespace rushlight::fusion {
namespace {

constexpr std::string_view kOpcodeNames[] = {
    "constant", "argument", "yield", "apply",  "lane",   "across", "load",     "store",
    "address",  "declare",  "read",  "assign", "call",   "for",    "parallel", "task_begin",
    "task_end", "when",     "block", "exit",   "repeat", "return"};
static_assert(std::size(kOpcodeNames) == static_cast<size_t>(Opcode::Return) + 1);

void print(std::ostream& out, const LoopProgram& program, const std::vector<Id>& body, size_t depth) {
  for (Id id : body) {
    const Instruction& instruction = program.instructions[id];
    out << std::string(2 * depth, ' ') << '%' << id << ": " << info(instruction.element).name;
    if (instruction.lanes > 1) out << 'x' << instruction.lanes;
    out << " = " << kOpcodeNames[static_cast<int>(instruction.opcode)] << ' ';
    if (instruction.opcode == Opcode::Apply || instruction.opcode == Opcode::Across) {
      out << info(instruction.prim).name;
    } else {
      out << instruction.word;
    }
    for (Id operand : instruction.operands) out << " %" << operand;
    out << '\n';
    print(out, program, instruction.body, depth + 1);
  }
}

}  // namespace

std::string to_text(const LoopProgram& program) {
  std::ostringstream out;
  out << "vectors of " << program.target.vector_bytes() << " bytes\n";
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    out << "buffer " << i << ": " << info(buffer.element).name;
    if (buffer.address >= 0) {
      out << " at %" << buffer.address << '\n';
    } else {
      out << '[' << buffer.count << (buffer.per_task ? "] per task\n" : "]\n");
    }
  }
  print(out, program, program.body, 0);
  return std::move(out).str();
}

}  // namespace rushlight::fusion
