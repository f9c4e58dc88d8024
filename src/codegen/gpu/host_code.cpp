#include "codegen/gpu/host_code.h"

#include <cmath>

#include <stdexcept>
#include <utility>

namespace rushlight::codegen::gpu {
namespace {

using loops::Opcode;
using primitives::Element;

constexpr int kTurnsBetweenPolls = 256;

double from_half_bits(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

/// The element in the lowest bytes of a cell, as a word.
Word word_of(Word cell, Element element) {
  const auto low = static_cast<uint32_t>(cell);
  if (element == Element::Float64) return cell;
  if (element == Element::Float16) return primitives::to_word(from_half_bits(low));
  if (is_float(element))
    return primitives::to_word(std::bit_cast<float>(element == Element::Float32 ? low : low << 16));
  return fold(primitives::Prim::Cast, Element::Int64, element == Element::Bool ? Element::UInt8 : element,
              {&cell, 1});
}

Word cell_of(const loops::Routine& routine, const loops::Instruction& access) {
  return routine.instructions[access.operands[0]].word * info(access.element).bytes / Word{sizeof(Word)};
}

/// The host loads nothing but cells and tables.
void find_loads(const loops::Routine& routine, const std::vector<loops::Id>& body,
                std::vector<loops::Id>& loads) {
  for (const loops::Id id : body) {
    const loops::Instruction& instruction = routine.instructions[id];
    if (instruction.opcode == Opcode::Load && routine.buffers[instruction.word].table.empty())
      loads.push_back(id);
    if (instruction.opcode != Opcode::Launch) find_loads(routine, instruction.body, loads);
  }
}

}  // namespace

HostCode::HostCode(const loops::Program& program, const Source& source) {
  const loops::Routine& routine = program.kernel;
  std::vector<int> places(routine.instructions.size());
  for (const loops::Id id : routine.body) {
    if (routine.instructions[id].opcode != Opcode::Constant) continue;
    places[id] = static_cast<int>(constants_.size());
    constants_.push_back(routine.instructions[id].word);
  }
  std::vector<loops::Id> loads;
  find_loads(routine, routine.body, loads);
  for (const loops::Id load : loads) {
    cells_address_ = routine.buffers[routine.instructions[load].word].address;
    cell_count_ = std::max(cell_count_, cell_of(routine, routine.instructions[load]) + 1);
  }
  operations_.resize(constants_.size());
  add(routine, routine.body, source, places);
}

void HostCode::add(const loops::Routine& routine, const std::vector<loops::Id>& body, const Source& source,
                   std::vector<int>& places) {
  for (const loops::Id id : body) {
    const loops::Instruction& instruction = routine.instructions[id];
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::Constant) continue;
    Operation operation{opcode,           instruction.prim,    instruction.element, instruction.element,
                        instruction.word, instruction.operands};
    if (opcode == Opcode::Apply) operation.from = routine.instructions[instruction.operands.back()].element;
    if (opcode == Opcode::Exit || opcode == Opcode::Repeat) operation.word = places[instruction.word];
    if (opcode == Opcode::Launch) {
      const Source::Call& call = source.calls.at(id);
      operation.threads = static_cast<int>(std::exchange(operation.word, call.kernel));
      operation.has_blocks = !instruction.operands.empty();
      operation.operands.insert(operation.operands.end(), call.arguments.begin(), call.arguments.end());
      walk(routine, instruction.body, [&](loops::Id inner) {
        const loops::Instruction& store = routine.instructions[inner];
        if (store.opcode == Opcode::Store && cell_count_ > 0 &&
            routine.buffers[store.word].address == cells_address_ && cell_of(routine, store) < cell_count_)
          operation.cells.push_back(cell_of(routine, store));
      });
    } else if (info(opcode).word == loops::OpcodeInfo::Means::Buffer) {
      const loops::Buffer& buffer = routine.buffers[instruction.word];
      operation.word = buffer.place == loops::Buffer::Place::Table ? std::ssize(tables_) : -1;
      if (operation.word >= 0) tables_.push_back(buffer.table);
      if (operation.word < 0) operation.operands.push_back(buffer.address);
    }
    for (int& operand : operation.operands) operand = places[operand];
    places[id] = static_cast<int>(operations_.size());
    operations_.push_back(std::move(operation));
    if (opcode != Opcode::Launch) add(routine, instruction.body, source, places);
    operations_[places[id]].end = static_cast<int>(operations_.size());
  }
}

class HostCode::Run {
 public:
  Run(const HostCode& code, Word* words, Device& device)
      : code_(code),
        words_(words),
        device_(device),
        values_(code.operations_.size()),
        cells_(code.cell_count_),
        is_stale_(code.cell_count_) {
    std::ranges::copy(code.constants_, values_.begin());
  }

  /// Gives `end`, or the place of the Return that it has come to. No jump leaves a For.
  int run(int place, int end) {
    while (place < end) {
      const Operation& operation = code_.operations_[place];
      switch (operation.opcode) {
        case Opcode::Return:
          return place;
        case Opcode::When:
          place = operand(operation, 0) != 0 ? place + 1 : operation.end;
          break;
        case Opcode::Exit:
          place = code_.operations_[operation.word].end;
          break;
        case Opcode::Repeat:
          if (++turns_ % kTurnsBetweenPolls == 0) device_.poll();
          place = static_cast<int>(operation.word);
          break;
        case Opcode::For:
          for (values_[place] = operand(operation, 0); values_[place] < operand(operation, 1);
               values_[place] += operation.word)
            run(place + 1, operation.end);
          place = operation.end;
          break;
        default:
          values_[place++] = evaluate(operation);
      }
    }
    return end;
  }

 private:
  Word operand(const Operation& operation, size_t i) const { return values_[operation.operands[i]]; }

  std::span<const Word> operands(const Operation& operation) {
    gathered_.clear();
    for (const int place : operation.operands) gathered_.push_back(values_[place]);
    return gathered_;
  }

  Word evaluate(const Operation& operation) {
    switch (operation.opcode) {
      case Opcode::Apply:
        return fold(operation.prim, operation.from, operation.element, operands(operation));
      case Opcode::Argument:
        return words_[operation.word + (operation.operands.empty() ? 0 : operand(operation, 0))];
      case Opcode::Yield:
        return words_[operation.word] = operand(operation, 0);
      case Opcode::Declare:
      case Opcode::Read:
      case Opcode::Address:
        return operand(operation, 0);
      case Opcode::Assign:
        return values_[operation.operands[0]] = operand(operation, 1);
      case Opcode::Load:
        return load(operation);
      case Opcode::Call:
        return serve(static_cast<kernel::Service>(operation.word), operands(operation));
      case Opcode::Launch:
        for (const Word cell : operation.cells) is_stale_[cell] = true;
        device_.launch(static_cast<int>(operation.word), operation.has_blocks ? operand(operation, 0) : 1,
                       operation.threads, operands(operation).subspan(operation.has_blocks ? 1 : 0));
        return 0;
      case Opcode::Multiply:
        multiply(operation);
        return 0;
      case Opcode::Block:
        return 0;
      default:
        throw std::logic_error("the host of a GPU cannot run " + std::string(info(operation.opcode).name));
    }
  }

  Word load(const Operation& operation) {
    const Word offset = operand(operation, 0);
    if (operation.word >= 0) return code_.tables_[operation.word][offset];
    const Word cell = offset * info(operation.element).bytes / Word{sizeof(Word)};
    if (is_stale_[cell]) {
      device_.fetch(values_[operation.operands.back()],
                    {reinterpret_cast<char*>(cells_.data()), cells_.size() * sizeof(Word)});
      is_stale_.assign(cells_.size(), false);
    }
    return word_of(cells_[cell], operation.element);
  }

  Word serve(kernel::Service service, std::span<const Word> arguments) {
    // No buffer is at the address of nothing, but 0 would mean a failure.
    if (service == kernel::Service::Scratch) return arguments[0] > 0 ? device_.scratch(arguments[0]) : -1;
    const size_t rank = arguments.size() / 2;
    return device_.allocate(arguments[0], arguments.subspan(1, rank), arguments.last(rank));
  }

  void multiply(const Operation& operation) {
    std::span<const Word> in = operands(operation);
    Product product{.element = operation.element, .factors = {in[0], in[1]}, .result = in[2]};
    for (in = in.subspan(3); std::ssize(product.dimensions) < operation.word; in = in.subspan(4))
      product.dimensions.push_back({in[0], {in[1], in[2]}, in[3]});
    for (; !in.empty(); in = in.subspan(5)) product.windows.push_back({in[0], in[1], in[2], in[3], in[4]});
    device_.multiply(std::move(product));
  }

  const HostCode& code_;
  Word* words_;
  Device& device_;
  std::vector<Word> values_;
  std::vector<Word> gathered_;
  /// As they were at the last wait, and whether a launch has written each since.
  std::vector<Word> cells_;
  std::vector<bool> is_stale_;
  int64_t turns_ = 0;
};

kernel::Outcome HostCode::run(Word* words, Device& device) const {
  const int last = Run(*this, words, device)
                       .run(static_cast<int>(constants_.size()), static_cast<int>(operations_.size()));
  return kernel::Outcome::of(static_cast<int32_t>(operations_.at(last).word));
}

}  // namespace rushlight::codegen::gpu
