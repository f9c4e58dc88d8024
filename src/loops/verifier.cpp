#include "loops/verifier.h"

#include <algorithm>
#include <bit>
#include <string>

#include "schedule/teams.h"

namespace rushlight::loops {
namespace {

using Gives = OpcodeInfo::Gives;

bool suits_task(const Routine& routine) {
  return std::ranges::none_of(routine.instructions, [](const Instruction& each) {
    return each.opcode == Opcode::Call || each.opcode == Opcode::Parallel || each.opcode == Opcode::Invoke ||
           each.opcode == Opcode::InvokeEach || (each.opcode == Opcode::Return && each.word != 0);
  });
}

class Verifier {
 public:
  /// `callees` are the subroutines that it may invoke.
  Verifier(const Routine& routine, std::span<const Routine> callees, int block_threads)
      : routine_(routine),
        callees_(callees),
        block_threads_(block_threads),
        is_in_launch_(routine.instructions.size()),
        visible_(routine.instructions.size()) {}

  void run() {
    if (routine_.body.empty() || !ends_body(routine_.body.back()))
      throw Fault("control runs off the end of a routine", callees_.size(), -1);
    check_body(routine_.body, {});
  }

 private:
  /// What an instruction stands inside.
  struct Scope {
    int lanes = 1;
    bool in_task = false;
    /// Those of each block of the Launch, if any.
    Word threads = 0;

    bool in_launch() const { return threads > 0; }
    /// Variables and blocks with a lower id are out of reach.
    Id barrier = -1;
  };

  const Instruction& at(Id id) const { return routine_.instructions[id]; }

  bool ends_body(Id id) const {
    const Opcode opcode = at(id).opcode;
    return opcode == Opcode::Return || opcode == Opcode::Exit || opcode == Opcode::Repeat ||
           opcode == Opcode::Block;
  }

  void require(bool condition, const char* problem) const {
    if (condition) return;
    const std::string_view what =
        current_->opcode == Opcode::Apply ? info(current_->prim).name : info(current_->opcode).name;
    throw Fault(std::string(what) + ": " + problem, callees_.size(),
                static_cast<Id>(current_ - routine_.instructions.data()));
  }

  /// A For has the lanes of its loop, but its value is the first lane's index.
  int lanes_of(Id id) const { return at(id).opcode == Opcode::For ? 1 : at(id).lanes; }
  bool fits(Id id, Element element, int lanes = 1) const {
    return at(id).element == element && (lanes_of(id) == 1 || lanes_of(id) == lanes);
  }
  bool are_indices(const std::vector<Id>& operands) const {
    return std::ranges::all_of(operands, [&](Id id) { return fits(id, Element::Int64); });
  }

  void check_body(const std::vector<Id>& body, const Scope& scope) {
    for (Id id : body) {
      const Instruction& instruction = at(id);
      check(instruction, scope);
      const Opcode opcode = instruction.opcode;
      visible_[id] = true;
      Scope inner = scope;
      if (opcode == Opcode::For) inner.lanes = std::max(scope.lanes, instruction.lanes);
      if (opcode == Opcode::Parallel || opcode == Opcode::Step) inner.barrier = id;
      inner.in_task |= opcode == Opcode::Parallel;
      if (opcode == Opcode::Launch) inner.threads = instruction.word;
      is_in_launch_[id] = scope.in_launch();
      check_body(instruction.body, inner);
      visible_[id] = info(opcode).gives <= Gives::ValueAndEffect;
    }
    for (Id id : body) visible_[id] = false;
  }

  void check(const Instruction& instruction, const Scope& scope) {
    current_ = &instruction;
    const Opcode opcode = instruction.opcode;

    const std::vector<Id>& in = instruction.operands;
    require(info(opcode).operands < 0 || info(opcode).operands == std::ssize(in),
            "it takes another number of operands");
    require(instruction.lanes > 0 && std::has_single_bit(static_cast<unsigned>(instruction.lanes)),
            "its lanes are no power of two");
    for (size_t i = 0; i < in.size(); ++i) {
      require(visible_[in[i]] && at(in[i]).opcode != Opcode::Block, "an operand is not visible here");
      const bool takes_variable = i == 0 && (opcode == Opcode::Read || opcode == Opcode::Assign);
      require((at(in[i]).opcode == Opcode::Declare) == takes_variable,
              "only read and assign take a variable, as their first operand");
      require(!takes_variable || in[i] > scope.barrier, "its variable is outside its step or task");
    }
    constexpr Opcode kOfKernel[] = {Opcode::Argument,   Opcode::Yield,    Opcode::Call,
                                    Opcode::InvokeEach, Opcode::Parallel, Opcode::Return};
    require(!scope.in_task || std::ranges::count(kOfKernel, opcode) == 0, "it cannot stand in a task");
    require(scope.barrier < 0 || opcode != Opcode::Yield, "it cannot stand in a step or a task");
    check_processor(instruction, scope);
    constexpr Opcode kOfIndices[] = {Opcode::Address, Opcode::Call,         Opcode::TaskBegin,
                                     Opcode::TaskEnd, Opcode::ThreadNumber, Opcode::BlockNumber,
                                     Opcode::Lane};
    require(
        std::ranges::count(kOfIndices, opcode) == 0 ||
            (instruction.element == Element::Int64 && (instruction.lanes > 1) == (opcode == Opcode::Lane)),
        "it has another type than that");
    if (info(opcode).word == OpcodeInfo::Means::Buffer) return check_access(instruction, scope);
    if (info(opcode).gives == Gives::Body || info(opcode).word == OpcodeInfo::Means::Block)
      return check_control(instruction, scope);
    check_value(instruction, scope);
  }

  /// Whether it suits a CPU, a GPU or the host of one, whichever runs it.
  void check_processor(const Instruction& instruction, const Scope& scope) const {
    const Opcode opcode = instruction.opcode;
    const auto is_among = [&](std::initializer_list<Opcode> opcodes) {
      return std::ranges::count(opcodes, opcode) > 0;
    };
    if (block_threads_ == 0) return require(opcode < Opcode::Launch, "it is for a GPU");
    require(instruction.lanes == 1 &&
                !is_among({Opcode::Field, Opcode::Dot, Opcode::DotDigits, Opcode::LoadWord, Opcode::Prefetch,
                           Opcode::Invoke, Opcode::InvokeEach, Opcode::Parallel}),
            "it is for a CPU");
    if (scope.in_launch()) {
      require(!is_among({Opcode::Argument, Opcode::Yield, Opcode::Call, Opcode::Address, Opcode::Launch,
                         Opcode::Multiply}),
              "it cannot stand in a launch");
    } else {
      require(!is_among({Opcode::Store, Opcode::Step, Opcode::ThreadNumber, Opcode::BlockNumber,
                         Opcode::Barrier, Opcode::Shuffle, Opcode::Atomic}),
              "it must stand in a launch");
    }
    if (is_among({Opcode::Read, Opcode::Assign, Opcode::Exit, Opcode::Repeat})) {
      const auto owner =
          instruction.operands.empty() ? static_cast<Id>(instruction.word) : instruction.operands[0];
      require(is_in_launch_[owner] == scope.in_launch(), "its variable or block is outside its launch");
    }
    if (is_among({Opcode::Barrier, Opcode::Shuffle})) {
      require(instruction.word > 1 && std::has_single_bit(static_cast<uint64_t>(instruction.word)) &&
                  (instruction.word <= schedule::kWarp ||
                   (opcode == Opcode::Barrier && instruction.word == scope.threads)),
              "there is no such team");
    }
  }

  void check_access(const Instruction& access, const Scope& scope) const {
    require(access.word < std::ssize(routine_.buffers) &&
                routine_.buffers[access.word].place != Buffer::Place::Nowhere,
            "its buffer is nowhere");
    const Buffer& buffer = routine_.buffers[access.word];
    require(buffer.place != Buffer::Place::Address ||
                (visible_[buffer.address] && fits(buffer.address, Element::Int64)),
            "its buffer's address is not visible here");
    if (access.opcode == Opcode::LoadWord)
      require(access.element == Element::Int32 && access.lanes == 1, "it must give one int32");
    if (access.opcode == Opcode::Address || access.opcode == Opcode::Prefetch ||
        access.opcode == Opcode::LoadWord)
      return require(are_indices(access.operands), "its offset is not a scalar int64");
    if (access.opcode == Opcode::InvokeEach) return check_table_of_calls(access, buffer.table);
    const std::vector<Id>& in = access.operands;
    require(access.element == buffer.element, "its element type is not its buffer's");
    require(access.lanes == 1 || access.lanes == scope.lanes, "its lanes are not its loop's");
    require(fits(in[0], Element::Int64, access.lanes) && fits(in[1], Element::Int64, access.lanes),
            "its offset or stride does not fit");
    if (access.opcode == Opcode::Load) return;
    require(buffer.place != Buffer::Place::Table, "it writes to a table");
    require(fits(in[2], access.element, access.lanes), "its value does not fit");
    require(access.opcode != Opcode::Atomic || can_combine(access.prim, access.element),
            "it cannot combine so");
  }

  void check_table_of_calls(const Instruction& call, std::span<const Word> table) const {
    require(!table.empty() && std::ranges::all_of(call.operands, [&](Id id) { return lanes_of(id) == 1; }),
            "it needs a table and scalars");
    while (!table.empty()) {
      require(table[0] >= 0 && table[0] < std::ssize(callees_),
              "there is no such subroutine before this one");
      const size_t count = callees_[table[0]].word_count;
      const auto is_source = [&](Word n) {
        return n < routine_.word_count && ~n < std::ssize(call.operands);
      };
      require(count < table.size() && std::ranges::all_of(table.subspan(1, count), is_source),
              "an entry does not give each word of its subroutine");
      table = table.subspan(1 + count);
    }
  }

  void check_control(const Instruction& control, const Scope& scope) const {
    const Opcode opcode = control.opcode;
    if (opcode == Opcode::When)
      return require(fits(control.operands[0], Element::Bool), "its condition is not one bool");
    require(are_indices(control.operands), "its operands are not scalar int64s");
    if (opcode == Opcode::Launch) {
      require(control.operands.size() <= 1 && control.word > 0 && control.word <= block_threads_,
              "there is no such grid");
    } else if (opcode == Opcode::For) {
      require(control.word > 0 && control.element == Element::Int64, "it must count upwards in int64");
      require(control.lanes == 1 || (scope.lanes == 1 && control.word == control.lanes),
              "a vector loop steps by its lanes, and stands in no other");
    } else if (opcode == Opcode::Block) {
      require(!control.body.empty() && ends_body(control.body.back()),
              "control runs off the end of its body");
    } else if (opcode == Opcode::Exit || opcode == Opcode::Repeat) {
      const auto block = static_cast<Id>(control.word);
      require(visible_[block] && at(block).opcode == Opcode::Block && block > scope.barrier,
              "it must stand in its block, with no step or task between");
    }
  }

  void check_apply(const Instruction& apply) const {
    const std::vector<Id>& in = apply.operands;
    require(is_pointwise(apply.prim) && apply.prim != Prim::Logistic && apply.prim != Prim::Softplus,
            "it has no machine code");
    require(takes_operands(apply.prim, in.size()), "it takes another number of operands");
    const Element from = at(in.back()).element;
    for (size_t i = 0; i < in.size(); ++i)
      require(fits(in[i], apply.prim == Prim::Where && i == 0 ? Element::Bool : from, apply.lanes),
              "an operand's type does not fit");
    require(takes_element(apply.prim, from), "it does not take this element type");
    const bool is_predicate = info(apply.prim).family == primitives::Family::Predicate;
    require(apply.prim == Prim::Cast || apply.element == (is_predicate ? Element::Bool : from),
            "its type does not follow from its operands'");
  }

  void check_field(const Instruction& field) const {
    const std::vector<Id>& in = field.operands;
    const bool is_half = field.element == Element::Float32;
    require((is_half || field.element == Element::Int32) && fits(in[0], Element::Int32, field.lanes),
            "it takes int32s, and gives those or float32s");
    const auto is_count = [&](Id id) {
      return at(id).opcode == Opcode::Constant && at(id).element == Element::Int64 && at(id).word >= 0 &&
             at(id).word <= 16;
    };
    require((is_half ? field.word == 4 && at(in[2]).word == 16 : field.word == 1 || field.word == 2) &&
                is_count(in[1]) && is_count(in[2]) && at(in[2]).word > 0 &&
                at(in[1]).word + at(in[2]).word <= 8 * field.word,
            "its bits are not in a part");
  }

  void check_dot(const Instruction& dot) const {
    constexpr auto kOfFloats = static_cast<Word>(primitives::DotForm::BFloat16Pairs);
    require(dot.word >= 0 && dot.word <= kOfFloats, "there is no such form");
    require(dot.element == (dot.word == kOfFloats ? Element::Float32 : Element::Int32) &&
                fits(dot.operands[0], dot.element, dot.lanes) &&
                fits(dot.operands[1], Element::Int32, dot.lanes) &&
                fits(dot.operands[2], Element::Int32, dot.lanes),
            "an operand's type does not fit");
  }

  void check_value(const Instruction& instruction, const Scope& scope) const {
    const std::vector<Id>& in = instruction.operands;
    switch (instruction.opcode) {
      case Opcode::Apply:
        return check_apply(instruction);
      case Opcode::Argument:
        require(in.size() <= 1 && are_indices(in), "it takes at most an offset");
        [[fallthrough]];
      case Opcode::Yield:
        return require(instruction.word < routine_.word_count && instruction.lanes == 1,
                       "it needs one of the call's words");
      case Opcode::Across:
        return require(at(in[0]).element == instruction.element && lanes_of(in[0]) > 1 &&
                           instruction.lanes == 1 && can_combine(instruction.prim, instruction.element),
                       "it must fold a vector into a scalar");
      case Opcode::Field:
        return check_field(instruction);
      case Opcode::DotDigits:
        require(instruction.word == 0 || instruction.word == 1, "there is no such digit");
        return require(instruction.element == Element::Int32 &&
                           fits(in[0], Element::Int32, instruction.lanes) && fits(in[1], Element::Int32) &&
                           fits(in[2], Element::Int32) && fits(in[3], Element::Int32, instruction.lanes),
                       "an operand's type does not fit");
      case Opcode::Dot:
        return check_dot(instruction);
      case Opcode::Read:
      case Opcode::Assign:
        require(at(in[0]).lanes == instruction.lanes, "its lanes are not its variable's");
        [[fallthrough]];
      case Opcode::Declare:
        return require(
            std::ranges::all_of(in, [&](Id id) { return fits(id, instruction.element, instruction.lanes); }),
            "its type is not its variable's");
      case Opcode::Call:
        require(takes_arguments(static_cast<kernel::Service>(instruction.word), in.size()),
                "its service takes another number of operands");
        return require(are_indices(in), "its operands are not scalar int64s");
      case Opcode::Invoke:
        require(instruction.word < std::ssize(callees_), "there is no such subroutine before this one");
        require(!scope.in_task || suits_task(callees_[instruction.word]),
                "in a task, its subroutine may use no service and cannot fail");
        return require(std::ssize(in) == callees_[instruction.word].word_count &&
                           std::ranges::all_of(in, [&](Id id) { return lanes_of(id) == 1; }),
                       "it needs a scalar for each of the subroutine's words");
      case Opcode::Shuffle:
        return require(fits(in[0], instruction.element) && fits(in[1], Element::Int64),
                       "an operand's type does not fit");
      case Opcode::Multiply: {
        const Word of_windows = std::ssize(in) - 3 - 4 * instruction.word;
        return require(
            is_float(instruction.element) && are_indices(in) && of_windows >= 0 && of_windows % 5 == 0,
            "it needs floats, and an int64 for each address, dimension and window");
      }
      case Opcode::TaskBegin:
      case Opcode::TaskEnd:
        return require(scope.in_task, "it stands in no task");
      default:
        return;
    }
  }

  const Routine& routine_;
  const std::span<const Routine> callees_;
  const int block_threads_;

  std::vector<bool> is_in_launch_;

  std::vector<bool> visible_;
  const Instruction* current_ = nullptr;
};

}  // namespace

void verify(const Program& program) {
  const std::span subroutines(program.subroutines);
  for (size_t number = 0; number < subroutines.size(); ++number)
    Verifier(subroutines[number], subroutines.first(number), program.block_threads).run();
  Verifier(program.kernel, subroutines, program.block_threads).run();
}

}  // namespace rushlight::loops
