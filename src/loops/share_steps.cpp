#include "loops/share_steps.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace rushlight::loops {
namespace {

/// In instructions. A shorter step is no more code than a call.
constexpr size_t kShortestShared = 16;
constexpr size_t kLongestKernel = 8000;
/// In elements. A buffer whose address is passed on cannot become registers.
constexpr int64_t kLargestInRegisters = 64;

/// A step as a routine of its own. What it takes from outside is numbered in the order of first use, so
/// that equal steps give equal routines.
class Extraction {
 public:
  Extraction(const Routine& caller, Id step) : caller_(caller), step_(step) {
    std::vector<Id> body = copy(caller.instructions[step].body);
    body.push_back(routine.add({.opcode = Opcode::Return}));
    routine.body.insert(routine.body.end(), body.begin(), body.end());
    routine.word_count = static_cast<int>(arguments.size());
  }

  /// A value of the caller's, or else the address of a buffer on its stack.
  struct Argument {
    Id value = -1;
    Word buffer = -1;
  };

  Routine routine;
  std::vector<Argument> arguments;
  bool uses_tiny_buffer = false;

 private:
  Id add_argument(Argument argument, Element element) {
    arguments.push_back(argument);
    return routine.body.emplace_back(
        routine.add({.opcode = Opcode::Argument, .element = element, .word = std::ssize(arguments) - 1}));
  }

  Id value(Id id) {
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    const Instruction& outside = caller_.instructions[id];
    // A layer's own number, such as the epsilon of a norm, is converted inside, and costs the caller no code.
    const bool converts_word = outside.opcode == Opcode::Apply && outside.prim == Prim::Cast &&
                               caller_.instructions[outside.operands[0]].opcode == Opcode::Argument;
    if (outside.opcode != Opcode::Constant && !converts_word)
      return values_[id] = add_argument({.value = id}, outside.element);
    Instruction own = outside;
    for (Id& operand : own.operands) operand = value(operand);
    return values_[id] = routine.body.emplace_back(routine.add(std::move(own)));
  }

  Word buffer(Word number) {
    const auto [place, is_new] = buffers_.try_emplace(number, std::ssize(routine.buffers));
    if (!is_new) return place->second;
    Buffer own = caller_.buffers[number];
    if (own.place == Buffer::Place::Address && own.address > step_) {
      own.address = values_.at(own.address);
    } else if (own.place == Buffer::Place::Address || own.place == Buffer::Place::Stack) {
      uses_tiny_buffer |= own.place == Buffer::Place::Stack && own.count <= kLargestInRegisters;
      own = {own.element, Buffer::Place::Address, add_argument({own.address, number}, Element::Int64)};
    }
    routine.buffers.push_back(std::move(own));
    return place->second;
  }

  std::vector<Id> copy(const std::vector<Id>& body) {
    std::vector<Id> copies;
    for (Id id : body) {
      Instruction instruction = caller_.instructions[id];
      for (Id& operand : instruction.operands) operand = value(operand);
      if (info(instruction.opcode).word == OpcodeInfo::Means::Buffer)
        instruction.word = buffer(instruction.word);
      if (info(instruction.opcode).word == OpcodeInfo::Means::Block)
        instruction.word = values_.at(static_cast<Id>(instruction.word));
      const Id made = values_[id] = copies.emplace_back(routine.add(std::move(instruction)));
      std::vector<Id> inner = copy(caller_.instructions[id].body);
      routine.instructions[made].body = std::move(inner);
    }
    return copies;
  }

  const Routine& caller_;
  const Id step_;
  std::unordered_map<Id, Id> values_;
  std::unordered_map<Word, Word> buffers_;
};

/// Puts a call in the step's body.
void replace(Routine& kernel, Id step, int subroutine, const std::vector<Extraction::Argument>& arguments,
             bool is_inner) {
  std::vector<Id> body;
  Instruction call{.opcode = Opcode::Invoke, .word = subroutine};
  for (const auto& [value, buffer] : arguments) {
    Id operand = value;
    if (value < 0) {
      operand = body.emplace_back(kernel.add({.opcode = Opcode::Address, .word = buffer}));
    } else if (!is_inner && kernel.instructions[value].opcode == Opcode::Argument) {
      // Read again here, the address of each weight need not be kept from the start.
      operand = body.emplace_back(kernel.add(kernel.instructions[value]));
    }
    call.operands.push_back(operand);
  }
  body.push_back(kernel.add(std::move(call)));
  kernel.instructions[step].body = std::move(body);
}

/// The steps under `body` that stand in so many others.
void find_steps(const Routine& kernel, const std::vector<Id>& body, int depth, std::vector<Id>& steps) {
  for (Id id : body) {
    const bool is_step = kernel.instructions[id].opcode == Opcode::Step;
    if (is_step && depth == 0) {
      steps.push_back(id);
    } else {
      find_steps(kernel, kernel.instructions[id].body, is_step ? depth - 1 : depth, steps);
    }
  }
}

/// The inner steps are those of sweeps.
void share(Program& program, bool inner) {
  struct Use {
    Id step;
    std::vector<Extraction::Argument> arguments;
    bool uses_tiny_buffer;
  };
  Routine& kernel = program.kernel;
  std::map<Routine, std::vector<Use>> uses;
  // In the order of their first use.
  std::vector<decltype(uses)::iterator> distinct;
  std::vector<Id> steps;
  find_steps(kernel, kernel.body, inner ? 1 : 0, steps);
  for (Id id : steps) {
    Extraction extraction(kernel, id);
    const auto [place, is_new] = uses.try_emplace(std::move(extraction.routine));
    if (is_new) distinct.push_back(place);
    place->second.push_back({id, std::move(extraction.arguments), extraction.uses_tiny_buffer});
  }

  const bool is_long = kernel.instructions.size() > kLongestKernel;
  for (const auto& place : distinct) {
    auto& [routine, its] = *place;
    if (!is_long) std::erase_if(its, [](const Use& use) { return use.uses_tiny_buffer; });
    if (!is_long && (routine.instructions.size() < kShortestShared || its.size() < 2)) continue;
    for (const Use& use : its)
      replace(kernel, use.step, static_cast<int>(program.subroutines.size()), use.arguments, inner);
    program.subroutines.push_back(routine);
  }
}

}  // namespace

void share_steps(Program& program) {
  share(program, /*inner=*/true);
  share(program, /*inner=*/false);
}

}  // namespace rushlight::loops
