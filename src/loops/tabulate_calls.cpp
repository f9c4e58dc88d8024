#include "loops/tabulate_calls.h"

#include <algorithm>
#include <map>

namespace rushlight::loops {
namespace {

constexpr ptrdiff_t kShortestRun = 16;

bool only_invokes(const Routine& kernel, Id id) {
  const Instruction& step = kernel.instructions[id];
  return step.opcode == Opcode::Step && !step.body.empty() &&
         kernel.instructions[step.body.back()].opcode == Opcode::Invoke;
}

/// The first of these steps takes the place of them all.
void tabulate(Routine& kernel, std::span<const Id> steps) {
  Instruction call{.opcode = Opcode::InvokeEach, .word = std::ssize(kernel.buffers)};
  std::vector<Word> table;
  std::vector<Id> body;
  // By value, or for an address on the stack by the complement of its buffer.
  std::map<Word, Word> places;
  for (Id step : steps) {
    const Instruction& invoke = kernel.instructions[kernel.instructions[step].body.back()];
    table.push_back(invoke.word);
    for (Id id : invoke.operands) {
      const Instruction& operand = kernel.instructions[id];
      if (operand.opcode == Opcode::Argument && operand.operands.empty()) {
        table.push_back(operand.word);
        continue;
      }
      const bool is_address = operand.opcode == Opcode::Address;
      const auto [place, is_new] =
          places.try_emplace(is_address ? ~operand.word : id, std::ssize(call.operands));
      if (is_new) call.operands.push_back(id);
      if (is_new && is_address) body.push_back(id);
      table.push_back(~place->second);
    }
  }
  kernel.buffers.push_back(
      {.element = Element::Int64, .place = Buffer::Place::Table, .table = std::move(table)});
  body.push_back(kernel.add(std::move(call)));
  kernel.instructions[steps.front()].body = std::move(body);
}

std::vector<Id> with_tables(Routine& kernel, const std::vector<Id> body) {
  std::vector<Id> kept;
  for (auto next = body.begin(); next != body.end();) {
    const auto end = std::find_if_not(next, body.end(), [&](Id id) { return only_invokes(kernel, id); });
    kept.push_back(*next);
    if (end - next >= kShortestRun) {
      tabulate(kernel, {next, end});
      next = end;
    } else if (kernel.instructions[*next].opcode == Opcode::Step) {
      ++next;
    } else {
      std::vector<Id> inner = with_tables(kernel, kernel.instructions[*next].body);
      kernel.instructions[*next++].body = std::move(inner);
    }
  }
  return kept;
}

}  // namespace

void tabulate_calls(Routine& kernel) { kernel.body = with_tables(kernel, kernel.body); }

}  // namespace rushlight::loops
