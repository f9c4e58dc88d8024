#include "interpreter/interpreter.h"

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <climits>

#include "interpreter/rethrow.h"
#include "interpreter/site.h"
#include "interpreter/trial_run.h"
#include "values/cycles.h"
#include "values/error.h"
#include "values/host.h"
#include "values/host_function.h"
#include "values/python.h"
#include "values/recursion.h"
#include "values/reused.h"
#include "values/weight.h"

namespace rushlight::runtime {
namespace {

using ir::Op;
constexpr int kRegistersOnStack = 48;
using Registers = c10::SmallVector<Value, kRegistersOnStack>;

/// Of a loop that only counts. A turn that has run an operator or a kernel may have taken long.
constexpr int kTurnsBetweenPolls = 64;

thread_local TrialRun* trial_run = nullptr;

/// One call of an entry point, with all the frames under it.
class Interpreter {
 public:
  /// The slots as closures see them. Empty once the call that owns them has returned.
  using SharedState = std::shared_ptr<std::span<Value>>;

  Interpreter(Executable& executable, std::span<Value> state) : executable_(executable), state_(state) {}
  Interpreter(Executable& executable, SharedState state)
      : executable_(executable), state_(*state), shared_state_(std::move(state)), owns_state_(false) {}
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter() {
    if (owns_state_ && shared_state_ != nullptr) *shared_state_ = {};
  }

  /// Runs a function whose parameters are `first`, then `second`.
  Value call(const Code& code, std::span<const Value> first, std::span<const Value> second = {}) {
    Reused<Registers> registers(code.register_count > kRegistersOnStack);
    registers.resize(code.register_count);
    std::ranges::copy(second, std::ranges::copy(first, registers.begin()).out);
    Frame frame{code, registers.data(), state_, &executable_};
    entry_ = code.function;
    arguments_ = first;
    Value result;
    run(frame, &result);
    return result;
  }

  void run_part(Frame& frame, int pc, int stop_pc) {
    entry_ = frame.code.function;
    stop_ = &frame.code.instructions[stop_pc];
    frame.interpreted = {-1, INT_MAX};
    run</*kStops=*/true>(frame, nullptr, pc);
  }

 private:
  template <bool kStops = false>
  void run(Frame& frame, Value* results, int pc = 0);
  template <bool kStops>
  void run_from(Frame& frame, const Instruction*& instruction, Value* results);
  void call_function(const Frame& caller, const Instruction& instruction);
  Value make_closure(const Frame& frame, const Instruction& instruction);

  void poll() {
    if (--turns_until_poll_ > 0) return;
    turns_until_poll_ = kTurnsBetweenPolls;
    if (trial_ != nullptr) trial_->count_turn();
    host().check_interrupt();
  }

  Executable& executable_;
  std::span<Value> state_;
  /// For saying where a tensor came from.
  const ir::Function* entry_ = nullptr;
  std::span<const Value> arguments_;
  SharedState shared_state_;
  const Instruction* stop_ = nullptr;
  bool owns_state_ = true;
  TrialRun* const trial_ = trial_run;
  int turns_until_poll_ = kTurnsBetweenPolls;
};

struct Closure final : Function, Capturing {
  std::span<const Value> captured() const override { return captures; }

  Value call(std::span<const Value> arguments) override {
    const size_t wanted = code->function->body->parameters.size() - captures.size();
    if (arguments.size() != wanted) {
      raise("TypeError", code->function->name + "() takes " + std::to_string(wanted) +
                             " positional arguments but " + std::to_string(arguments.size()) + " were given");
    }
    const RecursionGuard guard;
    const CycleScope cycles;
    return Interpreter(*executable, state).call(*code, captures, arguments);
  }

  std::shared_ptr<Executable> executable;
  const Code* code = nullptr;
  Interpreter::SharedState state;
  std::vector<Value> captures;
};

template <class Number>
[[gnu::always_inline]] inline bool compare_in_place(Op op, Number a, Number b, Value& result) {
  bool holds = false;
  switch (op) {
      // clang-format off
    case Op::Eq: holds = a == b; break;
    case Op::Ne: holds = a != b; break;
    case Op::Lt: holds = a < b; break;
    case Op::Le: holds = a <= b; break;
    case Op::Gt: holds = a > b; break;
    case Op::Ge: holds = a >= b; break;
    default: return false;
      // clang-format on
  }
  result = Value::of_bool(holds);
  return true;
}

/// The common cases of two ints or two floats. False for the rest, errors included.
[[gnu::always_inline]] inline bool compute_in_place(Op op, const Value& left, const Value& right,
                                                    Value& result) {
  if (left.kind() == Kind::Int && right.kind() == Kind::Int) {
    const int64_t a = left.as_int();
    const int64_t b = right.as_int();
    int64_t c = 0;
    if (op > Op::Mul) return compare_in_place(op, a, b, result);
    const bool overflow = op == Op::Add   ? __builtin_add_overflow(a, b, &c)
                          : op == Op::Sub ? __builtin_sub_overflow(a, b, &c)
                                          : __builtin_mul_overflow(a, b, &c);
    if (!overflow) result = Value::of_int(c);
    return !overflow;
  }
  if (left.kind() != Kind::Float || right.kind() != Kind::Float) return false;
  const double a = left.as_float();
  const double b = right.as_float();
  if (op > Op::Mul) return compare_in_place(op, a, b, result);
  result = Value::of_float(op == Op::Add ? a + b : op == Op::Sub ? a - b : a * b);
  return true;
}

Value run_site(const Frame& frame, const Instruction& instruction) {
  c10::SmallVector<const Value*, 16> inputs;
  for (const Operand operand : instruction.operands) inputs.push_back(&frame.read(operand));
  return instruction.site->run({inputs.data(), inputs.size()});
}

void copy_operands(const Frame& frame, std::span<const Operand> operands, Value* destination) {
  for (const Operand operand : operands) *destination++ = frame.read(operand);
}

[[gnu::noinline]] void copy_operands_at_once(const Frame& frame, const Instruction& instruction) {
  c10::SmallVector<Value, 8> values(instruction.operands.size());
  copy_operands(frame, instruction.operands, values.data());
  std::ranges::move(values, frame.registers + instruction.output);
}

Value apply_with_keywords(const Frame& frame, const Instruction& instruction) {
  HostFunction* function = as_host_function(frame.read(instruction.operands[0]));
  if (function == nullptr)
    throw Refusal("a function value that compiled code made takes no keywords; pass them by position");
  std::vector<const Value*> arguments;
  for (const Operand operand : instruction.operands.subspan(1)) arguments.push_back(&frame.read(operand));
  return function->call_with_keywords({arguments, names_in(*instruction.node, "keywords")});
}

[[gnu::noinline]] Value apply(const Frame& frame, const Instruction& instruction) {
  const Value& function = frame.read(instruction.operands[0]);
  if (!function.is(Kind::Function))
    raise("TypeError", "'" + type_name(function) + "' object is not callable");
  if (instruction.node->find("keywords") != nullptr) return apply_with_keywords(frame, instruction);
  c10::SmallVector<Value, 8> arguments(instruction.operands.size() - 1);
  copy_operands(frame, instruction.operands.subspan(1), arguments.data());
  return function.as_function().call({arguments.data(), arguments.size()});
}

[[noreturn, gnu::noinline]] void raise_value(const Value& exception) {
  if (!exception.is(Kind::Object) || exception.as_object().type->form != ir::Class::Form::Exception) {
    raise("TypeError", "exceptions must derive from BaseException");
  }
  throw PythonError(exception, /*from_raise=*/true);
}

Value& slot(const Frame& frame, const Instruction& instruction) {
  if (frame.state.empty()) {
    throw Refusal(
        "this function uses its module's state, and cannot run after the call that made it has returned");
  }
  return frame.state[instruction.immediate];
}

template <bool kStops>
void Interpreter::run(Frame& frame, Value* results, int pc) {
  const Instruction* instruction = &frame.code.instructions[pc];
  while (true) {
    try {
      run_from<kStops>(frame, instruction, results);
      return;
    } catch (...) {
      const placement::Invocation invocation{*executable_.module, *entry_, arguments_, state_};
      if (instruction->handler < 0) rethrow_from(invocation, frame, *instruction);
      try {
        rethrow_from(invocation, frame, *instruction);
      } catch (const PythonError& error) {
        frame.registers[instruction->handler_register] = error.exception();
      }
      instruction = &frame.code.instructions[instruction->handler];
    }
  }
}

/// Runs until the function returns. When it throws, `instruction` is the one that did.
template <bool kStops>
void Interpreter::run_from(Frame& frame, const Instruction*& instruction, Value* results) {
  const Instruction* const start = frame.code.instructions.data();
  Value* const registers = frame.registers;
  for (const Instruction* next = instruction;;) {
    if (kStops && next == stop_) return;
    instruction = next++;
    const Instruction& in = *instruction;
    const auto input = [&](size_t index) -> const Value& { return frame.read(in.operands[index]); };
    switch (in.opcode) {
      case Opcode::Binary:
        if (compute_in_place(in.op, input(0), input(1), registers[in.output])) break;
        [[fallthrough]];
      case Opcode::Run: {
        turns_until_poll_ = 0;
        Value result = run_site(frame, in);
        if (in.output >= 0) registers[in.output] = std::move(result);
        break;
      }
      case Opcode::Not:
        registers[in.output] = Value::of_bool(!input(0).as_bool());
        break;
      case Opcode::Truth:
        registers[in.output] = Value::of_bool(truth(input(0)));
        break;
      case Opcode::IsKind:
        registers[in.output] = Value::of_bool(input(0).is(ir::Type::from_bits(in.immediate)));
        break;
      case Opcode::Is:
        registers[in.output] = Value::of_bool(input(0).same_as(input(1)));
        break;
      case Opcode::Unpack: {
        const Value targets = run_site(frame, in);
        if (in.output >= 0) std::ranges::copy(targets.as_sequence().items, registers + in.output);
        break;
      }
      case Opcode::Load:
        registers[in.output] = readable(slot(frame, in));
        break;
      case Opcode::Store:
        slot(frame, in) = input(0);
        break;
      case Opcode::Branch:
        if (!input(0).as_bool()) next = start + in.target;
        break;
      case Opcode::Repeat:
        poll();
        // The next turn may take a branch that this one's region has only passed over.
        if (in.target <= frame.interpreted.first && frame.interpreted.second > 0) frame.interpreted = {};
        [[fallthrough]];
      case Opcode::Jump:
        if (in.immediate != 0) {
          copy_operands_at_once(frame, in);
        } else if (in.output >= 0) {
          copy_operands(frame, in.operands, registers + in.output);
        }
        next = start + in.target;
        break;
      case Opcode::Release:
        break;
      case Opcode::Call:
        call_function(frame, in);
        break;
      case Opcode::Closure:
        registers[in.output] = make_closure(frame, in);
        break;
      case Opcode::Apply:
        turns_until_poll_ = 0;
        registers[in.output] = apply(frame, in);
        break;
      case Opcode::Return:
        copy_operands(frame, in.operands, results);
        return;
      case Opcode::Raise:
        raise_value(input(0));
      case Opcode::Refuse:
        throw Refusal(in.node->get("reason").text);
      case Opcode::Native:
        if (const int pc = static_cast<int>(&in - start);
            trial_ == nullptr && (pc <= frame.interpreted.first || pc >= frame.interpreted.second)) {
          turns_until_poll_ = 0;
          next = start + executable_.accelerator->enter(in.immediate, pc, frame);
        }
        break;
    }
    for (const Operand dead : in.releases) registers[dead] = Value();
  }
}

[[gnu::noinline]] void Interpreter::call_function(const Frame& caller, const Instruction& instruction) {
  const RecursionGuard guard;
  poll();
  const Code& code = *executable_.functions[instruction.immediate];
  Registers registers(code.register_count);
  copy_operands(caller, instruction.operands, registers.data());
  if (const auto other = executable_.overrides.find(*instruction.node)) {
    caller.registers[instruction.output] = run_override(*other, *instruction.node, *code.function->body,
                                                        {registers.data(), instruction.operands.size()});
    return;
  }
  Frame frame{code, registers.data(), state_, &executable_};
  run(frame, instruction.output >= 0 ? caller.registers + instruction.output : nullptr);
}

Value Interpreter::make_closure(const Frame& frame, const Instruction& instruction) {
  if (shared_state_ == nullptr) shared_state_ = std::make_shared<std::span<Value>>(state_);
  auto closure = c10::make_intrusive<Closure>();
  closure->executable = executable_.shared_from_this();
  closure->code = executable_.functions[instruction.immediate].get();
  closure->state = shared_state_;
  closure->captures.resize(instruction.operands.size());
  copy_operands(frame, instruction.operands, closure->captures.data());
  return Value::of_function(std::move(closure));
}

}  // namespace

TrialRun::TrialRun(int64_t turns) : turns_left_(turns), outer_(std::exchange(trial_run, this)) {}
TrialRun::~TrialRun() { trial_run = outer_; }

void TrialRun::count_turn() {
  if (--turns_left_ < 0) throw Interrupted("the trial run has gone on long enough");
}

Executable::Executable(std::unique_ptr<ir::Module> optimized, std::unique_ptr<Accelerator> its_accelerator)
    : module(std::move(optimized)), accelerator(std::move(its_accelerator)) {
  for (const ir::Function& function : module->functions) {
    functions.push_back(std::make_unique<Code>(*module, function, *accelerator));
  }
}

Value interpret(Executable& executable, const Code& code, std::span<const Value> arguments,
                std::span<Value> state) {
  return Interpreter(executable, state).call(code, arguments);
}

void interpret_part(Frame& frame, int pc, int stop_pc) {
  Interpreter(*frame.executable, frame.state).run_part(frame, pc, stop_pc);
}

}  // namespace rushlight::runtime
