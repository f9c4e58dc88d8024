#include "loops/text.h"
#include "primitives/spelling.h"

namespace rushlight::loops {
namespace {

using Gives = OpcodeInfo::Gives;
using Means = OpcodeInfo::Means;
using primitives::join;

bool is_named(Opcode opcode) {
  return info(opcode).gives <= Gives::ValueAndEffect || opcode == Opcode::For || opcode == Opcode::Block;
}

std::string type_of(const Instruction& instruction) {
  return std::string(info(instruction.element).name) +
         (instruction.lanes > 1 ? "x" + std::to_string(instruction.lanes) : "");
}

class Printer {
 public:
  Printer(const Routine& routine, std::string& text)
      : routine_(routine), numbers_(routine.instructions.size(), -1), text_(text) {
    int next = 0;
    walk(routine, routine.body, [&](Id id) {
      const Opcode opcode = routine.instructions[id].opcode;
      if (is_named(opcode) && opcode != Opcode::Constant) numbers_[id] = next++;
    });
  }

  void run(const std::string& head) {
    text_ += head + " words=" + std::to_string(routine_.word_count) + " {\n";
    for (size_t number = 0; number < routine_.buffers.size(); ++number) {
      const Buffer& buffer = routine_.buffers[number];
      if (buffer.place == Buffer::Place::Nowhere) continue;
      text_ += "  buffer @" + std::to_string(number) + ": " + std::string(info(buffer.element).name) + " " +
               place_of(buffer) + '\n';
    }
    print(routine_.body, 1);
    text_ += "}\n";
  }

 private:
  std::string name(Id id) const {
    const Instruction& instruction = routine_.instructions[id];
    if (instruction.opcode == Opcode::Constant)
      return spell(primitives::Scalar{instruction.element, instruction.word});
    return "%" + std::to_string(numbers_[id]);
  }

  std::string place_of(const Buffer& buffer) const {
    if (buffer.place == Buffer::Place::Address) return "at " + name(buffer.address);
    if (buffer.place == Buffer::Place::Table)
      return "table [" + join(buffer.table, [](Word word) { return std::to_string(word); }) + "]";
    if (buffer.place == Buffer::Place::Workspace)
      return "workspace " + std::to_string(buffer.count) + " at " + std::to_string(buffer.offset);
    return (buffer.place == Buffer::Place::Stack ? "stack " : "per_task ") + std::to_string(buffer.count);
  }

  std::string word_of(const Instruction& instruction) const {
    switch (info(instruction.opcode).word) {
      case Means::Number:
        return " " + std::to_string(instruction.word);
      case Means::Buffer:
        return " @" + std::to_string(instruction.word);
      case Means::Service:
        return " " + std::string(kernel::kServiceNames[instruction.word]);
      case Means::Block:
        return " " + name(static_cast<Id>(instruction.word));
      case Means::Outcome:
        return " " + primitives::spell(kernel::Outcome::of(static_cast<int32_t>(instruction.word)));
      case Means::Nothing:
        break;
    }
    return "";
  }

  void print(const std::vector<Id>& body, size_t depth) {
    for (Id id : body) {
      const Instruction& instruction = routine_.instructions[id];
      const Opcode opcode = instruction.opcode;
      if (opcode == Opcode::Constant) continue;
      text_.append(2 * depth, ' ');
      if (is_named(opcode))
        text_ += name(id) + (opcode == Opcode::Block ? "" : ": " + type_of(instruction)) + " = ";
      text_ += opcode == Opcode::Apply ? info(instruction.prim).name : info(opcode).name;
      if (spells_type(opcode)) text_ += " " + type_of(instruction);
      if (spells_prim(opcode)) text_ += " " + std::string(info(instruction.prim).name);
      text_ += word_of(instruction) + " (" +
               join(instruction.operands, [&](Id operand) { return name(operand); }) + ")";
      if (info(opcode).gives == Gives::Body) {
        text_ += " {\n";
        print(instruction.body, depth + 1);
        text_.append(2 * depth, ' ') += '}';
      }
      text_ += '\n';
    }
  }

  const Routine& routine_;
  std::vector<int> numbers_;
  std::string& text_;
};

}  // namespace

std::string print(const Program& program) {
  std::string text =
      "loops vector_bytes=" + std::to_string(program.vector_bytes) +
      (program.block_threads > 0 ? " block_threads=" + std::to_string(program.block_threads) : "") + '\n';
  for (size_t number = 0; number < program.subroutines.size(); ++number)
    Printer(program.subroutines[number], text).run("subroutine " + std::to_string(number));
  Printer(program.kernel, text).run("kernel");
  return text;
}

}  // namespace rushlight::loops
