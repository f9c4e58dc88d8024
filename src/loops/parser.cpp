#include <algorithm>
#include <charconv>
#include <map>

#include "ir/text.h"
#include "loops/text.h"
#include "loops/verifier.h"
#include "primitives/spelling.h"

namespace rushlight::loops {
namespace {

using Means = OpcodeInfo::Means;
using primitives::read_count;

class RoutineParser {
 public:
  /// `marks` gets the place in the text of each instruction, and under -1 that of the routine.
  RoutineParser(ir::Scanner& in, std::map<Id, size_t>& marks) : in_(in), marks_(marks) {}

  Routine run() {
    marks_[-1] = in_.mark();
    primitives::expect_attribute(in_, "words");
    routine_.word_count = read_count(in_);
    in_.expect('{');
    while (in_.accept_word("buffer")) read_buffer();
    const std::vector<Id> body = read_body(0);
    routine_.body.insert(routine_.body.end(), body.begin(), body.end());
    for (const auto& [number, mark, name] : addresses_) {
      if (!values_.contains(name)) in_.fail_at(mark, "%" + std::string(name) + " is not defined");
      routine_.buffers[number].address = defined(name);
    }
    return std::move(routine_);
  }

 private:
  void read_buffer() {
    in_.expect('@');
    const size_t number = read_count(in_);
    if (number < routine_.buffers.size()) in_.fail("buffers must come in order");
    routine_.buffers.resize(number + 1);
    Buffer& buffer = routine_.buffers.back();
    in_.expect(':');
    buffer.element = primitives::read_element(in_);
    if (in_.accept_word("at")) {
      buffer.place = Buffer::Place::Address;
      in_.expect('%');
      addresses_.push_back({number, in_.mark(), in_.word()});
    } else if (in_.accept_word("table")) {
      buffer.place = Buffer::Place::Table;
      in_.expect('[');
      in_.list(']', [&] { buffer.table.push_back(in_.integer()); });
    } else if (in_.accept_word("workspace")) {
      buffer.place = Buffer::Place::Workspace;
      buffer.count = read_count(in_);
      if (!in_.accept_word("at")) in_.fail("expected 'at'");
      buffer.offset = read_count(in_);
    } else {
      buffer.place = in_.accept_word("stack") ? Buffer::Place::Stack : Buffer::Place::PerTask;
      if (buffer.place == Buffer::Place::PerTask && !in_.accept_word("per_task"))
        in_.fail("expected at, stack, per_task, workspace or table");
      buffer.count = read_count(in_);
    }
  }

  Id defined(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) in_.fail("%" + std::string(name) + " is not defined");
    return found->second;
  }

  Id read_operand() {
    if (in_.accept('%')) return defined(in_.word());
    const primitives::Scalar scalar = primitives::read_constant(in_);
    const auto [place, is_new] = constants_.try_emplace(scalar);
    if (is_new)
      place->second =
          routine_.body.emplace_back(routine_.add({.element = scalar.element, .word = scalar.value}));
    return place->second;
  }

  void read_type(Instruction& instruction) {
    const std::string_view type = in_.word();
    const size_t times = std::min(type.find('x'), type.size());
    const std::optional<Element> element = primitives::element_named(type.substr(0, times));
    const char* end = std::to_address(type.end());
    if (!element || type.ends_with('x') ||
        (times < type.size() && std::from_chars(&type[times] + 1, end, instruction.lanes).ptr != end))
      in_.fail("expected a type, such as float32x8");
    instruction.element = *element;
  }

  void read_opcode(Instruction& instruction) {
    const std::string_view name = in_.word();
    const auto* known = std::ranges::find(kOpcodes, name, &OpcodeInfo::name);
    if (known != std::end(kOpcodes)) {
      instruction.opcode = static_cast<Opcode>(known - kOpcodes);
      if (instruction.opcode != Opcode::Constant && instruction.opcode != Opcode::Apply) return;
    }
    const std::optional<Prim> prim = primitives::prim_named(name);
    if (!prim || !is_pointwise(*prim)) in_.fail("there is no instruction " + std::string(name));
    instruction.opcode = Opcode::Apply;
    instruction.prim = *prim;
  }

  Word read_word(Opcode opcode) {
    switch (info(opcode).word) {
      case Means::Buffer:
        in_.expect('@');
        [[fallthrough]];
      case Means::Number:
        return read_count(in_);
      case Means::Service: {
        const auto* name = std::ranges::find(kernel::kServiceNames, in_.word());
        if (name == std::end(kernel::kServiceNames)) in_.fail("expected a service, such as allocate");
        return name - kernel::kServiceNames;
      }
      case Means::Block:
        return read_operand();
      case Means::Outcome:
        return primitives::read_outcome(in_).code();
      case Means::Nothing:
        break;
    }
    return 0;
  }

  Id read_instruction(int depth) {
    if (in_.at_end()) in_.expect('}');
    const size_t mark = in_.mark();
    Instruction instruction;
    const std::string_view name = in_.accept('%') ? in_.word() : "";
    if (!name.empty() && in_.accept(':')) read_type(instruction);
    if (!name.empty()) in_.expect('=');
    read_opcode(instruction);
    const Opcode opcode = instruction.opcode;
    if (spells_type(opcode)) read_type(instruction);
    if (spells_prim(opcode)) instruction.prim = primitives::read_prim(in_);
    instruction.word = read_word(opcode);
    in_.expect('(');
    in_.list(')', [&] { instruction.operands.push_back(read_operand()); });
    if ((opcode == Opcode::Assign || opcode == Opcode::Yield) && !instruction.operands.empty()) {
      instruction.element = routine_.instructions[instruction.operands[0]].element;
      instruction.lanes = routine_.instructions[instruction.operands[0]].lanes;
    }
    const Id id = routine_.add(std::move(instruction));
    marks_[id] = mark;
    if (!name.empty() && !values_.emplace(name, id).second)
      in_.fail("%" + std::string(name) + " is defined twice");
    if (info(opcode).gives == OpcodeInfo::Gives::Body) {
      in_.expect('{');
      std::vector<Id> body = read_body(depth + 1);
      routine_.instructions[id].body = std::move(body);
    }
    return id;
  }

  /// Up to and including its closing brace.
  std::vector<Id> read_body(int depth) {
    if (depth > ir::kNestingLimit) in_.fail("bodies are nested too deeply");
    std::vector<Id> body;
    while (!in_.accept('}')) body.push_back(read_instruction(depth));
    return body;
  }

  ir::Scanner& in_;
  std::map<Id, size_t>& marks_;
  Routine routine_;
  std::map<std::string_view, Id> values_;
  std::map<primitives::Scalar, Id> constants_;
  /// Buffers come before the instructions that give their addresses.
  struct Address {
    size_t buffer;
    size_t mark;
    std::string_view name;
  };
  std::vector<Address> addresses_;
};

}  // namespace

Program parse(std::string_view text) {
  ir::Scanner in(text);
  if (!in.accept_word("loops")) in.fail("expected 'loops'");
  primitives::expect_attribute(in, "vector_bytes");
  Program program{.vector_bytes = read_count(in)};
  if (in.accept_word("block_threads")) {
    in.expect('=');
    program.block_threads = read_count(in);
  }
  std::vector<std::map<Id, size_t>> marks;
  while (in.accept_word("subroutine")) {
    if (read_count(in) != std::ssize(program.subroutines)) in.fail("subroutines are numbered from 0");
    program.subroutines.push_back(RoutineParser(in, marks.emplace_back()).run());
  }
  if (!in.accept_word("kernel")) in.fail("expected 'kernel' or 'subroutine'");
  program.kernel = RoutineParser(in, marks.emplace_back()).run();
  if (!in.at_end()) in.fail("expected the end of the text");
  try {
    verify(program);
  } catch (const Fault& fault) {
    in.fail_at(marks[fault.routine][fault.id], fault.what());
  }
  return program;
}

}  // namespace rushlight::loops
