#include "codegen/cpu/emit.h"

#include <llvm/Analysis/VectorUtils.h>

#include <map>
#include <optional>

#include "codegen/cpu/dots.h"
#include "codegen/cpu/memory.h"
#include "codegen/cpu/pointwise.h"

namespace rushlight::codegen {
namespace {

using loops::Id;
using loops::Instruction;
using loops::Opcode;
using Place = loops::Buffer::Place;
using llvm::BasicBlock;
using llvm::Value;

/// Short loops are written out, which lets LLVM keep tiny tensors in registers.
constexpr int64_t kMostUnrolledTurns = 4;
constexpr int64_t kMostUnrolledWeight = 256;
/// A heavier body is not written twice, once for the masked turn, where masks are nearly free.
constexpr int64_t kHeaviestDuplicatedBody = 100;

struct Subroutine {
  llvm::Function* code;
  int word_count;
};

class Emitter {
 public:
  /// `subroutines` are those that it may invoke.
  Emitter(llvm::Module& module, const loops::Routine& routine, std::span<const Subroutine> subroutines,
          const InstructionSet& set)
      : module_(module),
        routine_(routine),
        subroutines_(subroutines),
        set_(set),
        ir_(module.getContext()),
        pointwise_(ir_, set),
        values_(routine.instructions.size()) {}

  llvm::Function* emit(const std::string& name) {
    begin_function(llvm::FunctionType::get(ir_.getInt32Ty(), {ir_.getPtrTy(), ir_.getPtrTy()}, false), name);
    function_.code->addParamAttr(0, llvm::Attribute::NoAlias);
    for (const loops::Buffer& buffer : routine_.buffers) {
      own_memory_.push_back(buffer.place == Place::Stack   ? allocate(buffer)
                            : buffer.place == Place::Table ? define_table(buffer.table)
                                                           : nullptr);
    }
    emit_body(routine_.body);
    ir_.CreateUnreachable();
    return function_.code;
  }

 private:
  /// The kernel, or a task inside it.
  struct Function {
    llvm::Function* code = nullptr;
    bool is_task = false;
    /// What a task takes from the kernel, in the order of its environment, and its own copies.
    std::vector<Value*> captured;
    std::map<Value*, Value*> copies;
    std::map<int64_t, Value*> buffers;
    /// The words of the subroutines, which all use one array.
    Value* passed_words = nullptr;
    /// The kernel::Caller that a task gives them.
    Value* caller = nullptr;
  };

  void begin_function(llvm::FunctionType* type, const std::string& name) {
    function_ = {.code = set_.new_function(module_, type, name)};
    ir_.SetInsertPoint(new_block());
    continue_at(new_block());
  }

  BasicBlock* new_block() { return BasicBlock::Create(ir_.getContext(), "", function_.code); }
  void continue_at(BasicBlock* block) {
    ir_.CreateBr(block);
    ir_.SetInsertPoint(block);
  }
  llvm::IRBuilder<> at_entry() const {
    return llvm::IRBuilder<>(function_.code->getEntryBlock().getTerminator());
  }

  llvm::Type* type(Element element, int lanes = 1) { return type_of(ir_.getContext(), element, lanes); }
  Value* word_at(Value* words, size_t index) {
    return ir_.CreateConstGEP1_64(ir_.getInt64Ty(), words, index);
  }

  Value* allocate(const loops::Buffer& buffer) {
    llvm::AllocaInst* memory = at_entry().CreateAlloca(
        llvm::ArrayType::get(type_in_memory(ir_.getContext(), buffer.element, 1), buffer.count));
    memory->setAlignment(llvm::Align(set_.vector_bytes));
    return memory;
  }

  Value* define_table(llvm::Constant* items) {
    auto* table =
        new llvm::GlobalVariable(module_, items->getType(), true, llvm::GlobalValue::PrivateLinkage, items);
    table->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
    return table;
  }
  Value* define_table(const std::vector<int64_t>& words) {
    return define_table(llvm::ConstantDataArray::get(ir_.getContext(), words));
  }

  Value* array_of(const std::vector<Value*>& items) {
    Value* array = at_entry().CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), items.size()));
    for (size_t i = 0; i < items.size(); ++i) ir_.CreateStore(items[i], word_at(array, i));
    return array;
  }

  Value* capture(Value* value) {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
    if (instruction == nullptr || instruction->getFunction() == function_.code) return value;
    Value*& copy = function_.copies[value];
    if (copy == nullptr) {
      llvm::IRBuilder<> entry = at_entry();
      Value* place =
          entry.CreateConstGEP1_64(ir_.getInt64Ty(), function_.code->getArg(0), function_.captured.size());
      copy = entry.CreateLoad(value->getType(), place);
      function_.captured.push_back(value);
    }
    return copy;
  }

  Value* get(Id id, int lanes = 1) {
    Value* value = capture(values_[id]);
    return lanes > 1 && !value->getType()->isVectorTy() ? ir_.CreateVectorSplat(lanes, value) : value;
  }

  Value* workspace() {
    if (function_.is_task) return function_.code->getArg(3);
    static_assert(offsetof(kernel::Caller, workspace) == sizeof(void*));
    return ir_.CreateLoad(ir_.getPtrTy(),
                          ir_.CreateConstGEP1_64(ir_.getPtrTy(), function_.code->getArg(1), 1));
  }

  Value* base_of(int64_t index) {
    const loops::Buffer& buffer = routine_.buffers[index];
    if (buffer.place == Place::Address) return ir_.CreateIntToPtr(get(buffer.address), ir_.getPtrTy());
    if (buffer.place == Place::Workspace)
      return ir_.CreateConstGEP1_64(ir_.getInt8Ty(), workspace(), buffer.offset);
    if (buffer.place != Place::PerTask) return capture(own_memory_[index]);
    Value*& own = function_.buffers[index];
    if (own == nullptr) own = allocate(buffer);
    return own;
  }

  void emit_body(const std::vector<Id>& body) {
    for (Id id : body) {
      if (Value* value = emit_instruction(id, routine_.instructions[id])) values_[id] = value;
    }
  }

  Value* emit_instruction(Id id, const Instruction& instruction) {
    const std::vector<Id>& operands = instruction.operands;
    const int lanes = instruction.lanes;
    switch (instruction.opcode) {
      case Opcode::Constant:
        if (!is_float(instruction.element))
          return llvm::ConstantInt::get(type(instruction.element), instruction.word, instruction.word < 0);
        return llvm::ConstantFP::get(type(instruction.element), primitives::to_real(instruction.word));
      case Opcode::Argument:
      case Opcode::Yield:
        return exchange(instruction);
      case Opcode::Apply: {
        if (const std::optional<Id> exponent = exponent_in_sigmoid(instruction))
          return pointwise_.one_plus_exp(get(*exponent, lanes));
        std::vector<Value*> inputs;
        for (Id operand : operands) inputs.push_back(get(operand, lanes));
        return pointwise_.apply(instruction.prim, routine_.instructions[operands.back()].element,
                                instruction.element, inputs);
      }
      case Opcode::Lane:
        return lane_numbers(ir_.getInt64Ty(), lanes);
      case Opcode::Across:
        return across(instruction);
      case Opcode::Field:
        if (instruction.element == Element::Float32)
          return take_bfloat16(ir_, get(operands[0], lanes),
                               static_cast<int>(routine_.instructions[operands[1]].word));
        return take_field(ir_, get(operands[0], lanes), static_cast<int>(instruction.word),
                          static_cast<int>(routine_.instructions[operands[1]].word),
                          static_cast<int>(routine_.instructions[operands[2]].word));
      case Opcode::Dot:
        return add_dots(ir_, set_, static_cast<primitives::DotForm>(instruction.word),
                        get(operands[0], lanes), get(operands[1], lanes), get(operands[2], lanes));
      case Opcode::DotDigits:
        return add_signed_quads(ir_, set_, get(operands[0], lanes),
                                digits_of(ir_, get(operands[1]), get(operands[2]), instruction.word == 1),
                                get(operands[3], lanes));
      case Opcode::LoadWord: {
        llvm::Type* part = type_in_memory(ir_.getContext(), routine_.buffers[instruction.word].element, 1);
        return ir_.CreateAlignedLoad(ir_.getInt32Ty(),
                                     ir_.CreateGEP(part, base_of(instruction.word), get(operands[0])),
                                     llvm::Align(1));
      }
      case Opcode::Load:
      case Opcode::Store:
        return access(instruction);
      case Opcode::Prefetch:
        if (!set_.prefetches) return nullptr;
        return prefetch(ir_, routine_.buffers[instruction.word].element, base_of(instruction.word),
                        get(operands[0]));
      case Opcode::Address:
        return ir_.CreatePtrToInt(base_of(instruction.word), ir_.getInt64Ty());
      case Opcode::Declare: {
        Value* variable = at_entry().CreateAlloca(type(instruction.element, lanes));
        ir_.CreateStore(get(operands[0], lanes), variable);
        return variable;
      }
      case Opcode::Read:
        return ir_.CreateLoad(type(instruction.element, lanes), values_[operands[0]]);
      case Opcode::Assign: {
        Value* value = get(operands[1], lanes);
        // A variable that was declared inside the vector loop dies with its idle lanes.
        if (mask_ != nullptr && lanes > 1 && operands[0] < vector_loop_) {
          value = ir_.CreateSelect(mask_, value, ir_.CreateLoad(value->getType(), values_[operands[0]]));
        }
        return ir_.CreateStore(value, values_[operands[0]]);
      }
      case Opcode::Call: {
        std::vector<Value*> arguments;
        for (Id operand : operands) arguments.push_back(get(operand));
        return serve(static_cast<kernel::Service>(instruction.word), arguments);
      }
      case Opcode::Invoke:
        invoke(instruction);
        return nullptr;
      case Opcode::InvokeEach:
        invoke_each(instruction);
        return nullptr;
      case Opcode::TaskBegin:
        return function_.code->getArg(1);
      case Opcode::TaskEnd:
        return function_.code->getArg(2);
      default:
        emit_control(id, instruction);
        return nullptr;
    }
  }

  /// The x of `1 + exp(x)`, in float32.
  std::optional<Id> exponent_in_sigmoid(const Instruction& sum) const {
    if (sum.prim != Prim::Add || sum.element != Element::Float32) return std::nullopt;
    const Instruction& one = routine_.instructions[sum.operands[0]];
    const Instruction& power = routine_.instructions[sum.operands[1]];
    const bool matches = one.opcode == Opcode::Constant && one.word == primitives::to_word(1) &&
                         power.opcode == Opcode::Apply && power.prim == Prim::Exp;
    return matches ? std::optional(power.operands[0]) : std::nullopt;
  }

  void emit_control(Id id, const Instruction& instruction) {
    if (instruction.opcode == Opcode::Step) return emit_step(instruction);
    if (instruction.opcode == Opcode::For) return emit_for(id, instruction);
    if (instruction.opcode == Opcode::Parallel) return emit_parallel(instruction);
    if (instruction.opcode == Opcode::When)
      return when(get(instruction.operands[0]), [&] { emit_body(instruction.body); });
    if (instruction.opcode == Opcode::Block) {
      const auto [head, after] = blocks_[id] = {new_block(), new_block()};
      continue_at(head);
      emit_body(instruction.body);
      ir_.CreateUnreachable();
      return ir_.SetInsertPoint(after);
    }
    if (instruction.opcode == Opcode::Return) {
      ir_.CreateRet(ir_.getInt32(instruction.word));
    } else {
      const auto [head, after] = blocks_.at(static_cast<Id>(instruction.word));
      ir_.CreateBr(instruction.opcode == Opcode::Repeat ? head : after);
    }
    ir_.SetInsertPoint(new_block());
  }

  /// A buffer of a task's own ends with its step, so that the next can have its place on the stack.
  void emit_step(const Instruction& step) {
    BasicBlock* before = ir_.GetInsertBlock();
    continue_at(new_block());
    emit_body(step.body);
    for (const auto& [index, memory] : std::exchange(function_.buffers, {})) {
      llvm::IRBuilder<>(before->getTerminator()).CreateLifetimeStart(memory);
      ir_.CreateLifetimeEnd(memory);
    }
  }

  void when(Value* condition, llvm::function_ref<void()> then) {
    BasicBlock* inside = new_block();
    BasicBlock* after = new_block();
    ir_.CreateCondBr(condition, inside, after);
    ir_.SetInsertPoint(inside);
    then();
    continue_at(after);
  }

  static Element in_word(Element element) { return is_float(element) ? Element::Float64 : Element::Int64; }
  Value* convert(Value* value, Element from, Element to) {
    return from == to ? value : pointwise_.apply(Prim::Cast, from, to, {&value, 1});
  }
  Value* store_word(Id value, Value* place) {
    const Element element = routine_.instructions[value].element;
    return ir_.CreateStore(convert(get(value), element, in_word(element)), place);
  }

  Value* exchange(const Instruction& instruction) {
    Value* place = word_at(function_.code->getArg(0), instruction.word);
    if (instruction.opcode == Opcode::Yield) return store_word(instruction.operands[0], place);
    if (!instruction.operands.empty())
      place = ir_.CreateGEP(ir_.getInt64Ty(), place, get(instruction.operands[0]));
    const Element wide = in_word(instruction.element);
    return convert(ir_.CreateLoad(type(wide), place), wide, instruction.element);
  }

  /// Room for the words of a subroutine.
  Value* passed_words() {
    int most = 0;
    for (const Subroutine& subroutine : subroutines_) most = std::max(most, subroutine.word_count);
    if (function_.passed_words == nullptr)
      function_.passed_words = at_entry().CreateAlloca(llvm::ArrayType::get(ir_.getInt64Ty(), most));
    return function_.passed_words;
  }

  /// It has only the task's workspace.
  Value* caller_of_task() {
    if (function_.caller != nullptr) return function_.caller;
    llvm::IRBuilder<> entry = at_entry();
    function_.caller = entry.CreateAlloca(llvm::ArrayType::get(ir_.getPtrTy(), 2));
    entry.CreateStore(workspace(), entry.CreateConstGEP1_64(ir_.getPtrTy(), function_.caller, 1));
    return function_.caller;
  }

  void call_subroutine(Value* code) {
    Value* outcome =
        ir_.CreateCall(function_.code->getFunctionType(), code, {passed_words(), function_.code->getArg(1)});
    when(ir_.CreateIsNotNull(outcome), [&] {
      ir_.CreateRet(outcome);
      ir_.SetInsertPoint(new_block());
    });
  }

  void invoke(const Instruction& call) {
    for (size_t i = 0; i < call.operands.size(); ++i)
      store_word(call.operands[i], word_at(passed_words(), i));
    llvm::Function* code = subroutines_[call.word].code;
    if (!function_.is_task) return call_subroutine(code);
    ir_.CreateCall(code, {passed_words(), caller_of_task()});
  }

  /// A loop over the table, which opcodes.def describes. `given` has the operands, and a negative source is
  /// the complement of a place in it.
  void invoke_each(const Instruction& call) {
    llvm::Type* word = ir_.getInt64Ty();
    const auto element = [&](Value* array, Value* index) { return ir_.CreateGEP(word, array, index); };
    const auto word_in = [&](Value* array, Value* index) {
      return ir_.CreateLoad(word, element(array, index));
    };
    Value* given = at_entry().CreateAlloca(llvm::ArrayType::get(word, call.operands.size()));
    for (size_t i = 0; i < call.operands.size(); ++i) store_word(call.operands[i], word_at(given, i));
    std::vector<llvm::Constant*> codes;
    std::vector<int64_t> counts;
    for (const Subroutine& subroutine : subroutines_) {
      codes.push_back(subroutine.code);
      counts.push_back(subroutine.word_count);
    }
    Value* code_table =
        define_table(llvm::ConstantArray::get(llvm::ArrayType::get(ir_.getPtrTy(), codes.size()), codes));
    Value* count_table = define_table(counts);

    Value* table = base_of(call.word);
    BasicBlock* before = ir_.GetInsertBlock();
    BasicBlock* head = new_block();
    continue_at(head);
    llvm::PHINode* entry = ir_.CreatePHI(word, 2);
    entry->addIncoming(ir_.getInt64(0), before);
    Value* number = word_in(table, entry);
    Value* count = word_in(count_table, number);
    Value* first = ir_.CreateAdd(entry, ir_.getInt64(1));
    count_up(ir_.getInt64(0), count, 1, 0, [&](Value* i) {
      Value* source = word_in(table, ir_.CreateAdd(first, i));
      Value* place = ir_.CreateSelect(ir_.CreateIsNeg(source), element(given, ir_.CreateNot(source)),
                                      element(function_.code->getArg(0), source));
      ir_.CreateStore(ir_.CreateLoad(word, place), element(passed_words(), i));
    });
    call_subroutine(ir_.CreateLoad(ir_.getPtrTy(), ir_.CreateGEP(ir_.getPtrTy(), code_table, number)));
    Value* next = ir_.CreateAdd(first, count);
    entry->addIncoming(next, ir_.GetInsertBlock());
    BasicBlock* after = new_block();
    ir_.CreateCondBr(ir_.CreateICmpSLT(next, ir_.getInt64(routine_.buffers[call.word].table.size())), head,
                     after);
    ir_.SetInsertPoint(after);
  }

  Value* serve(kernel::Service service, const std::vector<Value*>& arguments) {
    Value* caller = function_.code->getArg(1);
    auto* signature =
        llvm::FunctionType::get(ir_.getInt64Ty(), {ir_.getPtrTy(), ir_.getInt64Ty(), ir_.getPtrTy()}, false);
    return ir_.CreateCall(signature, ir_.CreateLoad(ir_.getPtrTy(), caller),
                          {caller, ir_.getInt64(static_cast<int64_t>(service)), array_of(arguments)});
  }

  Value* across(const Instruction& instruction) {
    Value* value = get(instruction.operands[0]);
    for (unsigned half = routine_.instructions[instruction.operands[0]].lanes / 2; half > 0; half /= 2) {
      const auto part = [&](unsigned first) {
        return half == 1 ? ir_.CreateExtractElement(value, first)
                         : ir_.CreateShuffleVector(value, llvm::createSequentialMask(first, half, 0));
      };
      Value* halves[] = {part(0), part(half)};
      value = pointwise_.apply(instruction.prim, instruction.element, instruction.element, halves);
    }
    return value;
  }

  Value* access(const Instruction& instruction) {
    const std::vector<Id>& operands = instruction.operands;
    const Access access{instruction.element,
                        instruction.lanes,
                        base_of(instruction.word),
                        get(operands[0]),
                        get(operands[1]),
                        active_count_,
                        mask_};
    return instruction.opcode == Opcode::Load ? load(ir_, set_, access)
                                              : store(ir_, set_, access, get(operands[2], instruction.lanes));
  }

  int64_t weight_of(const std::vector<Id>& body) const {
    int64_t weight = 0;
    for (Id id : body) {
      const Instruction& instruction = routine_.instructions[id];
      weight += instruction.opcode == Opcode::Apply ? info(instruction.prim).cost : 1;
      weight += kMostUnrolledTurns * weight_of(instruction.body);
    }
    return weight;
  }

  /// One turn of a For. In a vector loop, only `count` lanes are active, unless that is null.
  void emit_turn(Id id, const Instruction& loop, Value* index, Value* count = nullptr) {
    values_[id] = index;
    if (loop.lanes == 1) return emit_body(loop.body);
    vector_loop_ = id;
    active_count_ = count;
    if (count != nullptr) {
      Value* counts = ir_.CreateVectorSplat(loop.lanes, ir_.CreateTrunc(count, ir_.getInt32Ty()));
      mask_ = ir_.CreateICmpSLT(lane_numbers(ir_.getInt32Ty(), loop.lanes), counts);
    }
    emit_body(loop.body);
    mask_ = active_count_ = nullptr;
  }

  void count_up(Value* begin, Value* end, int64_t step, int64_t weight,
                llvm::function_ref<void(Value*)> turn) {
    const auto first = constant_of(begin);
    const auto last = constant_of(end);
    const int64_t turns = first && last ? (*last - *first + step - 1) / step : kMostUnrolledTurns + 1;
    if (turns <= 1 || (turns <= kMostUnrolledTurns && turns * weight <= kMostUnrolledWeight)) {
      for (int64_t index = *first; index < *last; index += step) turn(ir_.getInt64(index));
      return;
    }
    when(ir_.CreateICmpSLT(begin, end), [&] {
      BasicBlock* before = ir_.GetInsertBlock();
      BasicBlock* head = new_block();
      continue_at(head);
      llvm::PHINode* index = ir_.CreatePHI(ir_.getInt64Ty(), 2);
      index->addIncoming(begin, before);
      turn(index);
      Value* next = ir_.CreateNSWAdd(index, ir_.getInt64(step));
      index->addIncoming(next, ir_.GetInsertBlock());
      BasicBlock* after = new_block();
      ir_.CreateCondBr(ir_.CreateICmpSLT(next, end), head, after);
      ir_.SetInsertPoint(after);
    });
  }

  void emit_for(Id id, const Instruction& loop) {
    Value* begin = get(loop.operands[0]);
    Value* end = get(loop.operands[1]);
    const int64_t weight = weight_of(loop.body);
    const auto whole_turn = [&](Value* index) { emit_turn(id, loop, index); };
    if (loop.lanes == 1) return count_up(begin, end, loop.word, weight, whole_turn);

    Value* rest = ir_.CreateAnd(ir_.CreateSub(end, begin), loop.lanes - 1);
    if (!constant_of(rest) && weight > kHeaviestDuplicatedBody && set_.masks == InstructionSet::Masks::Free) {
      return count_up(begin, end, loop.lanes, weight, [&](Value* index) {
        emit_turn(id, loop, index,
                  ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, ir_.CreateSub(end, index),
                                            ir_.getInt64(loop.lanes)));
      });
    }
    Value* whole_end = ir_.CreateSub(end, rest);
    count_up(begin, whole_end, loop.lanes, weight, whole_turn);
    if (constant_of(rest) != 0)
      when(ir_.CreateIsNotNull(rest), [&] { emit_turn(id, loop, whole_end, rest); });
  }

  void emit_parallel(const Instruction& instruction) {
    Value* count = get(instruction.operands[0]);
    Value* grain = get(instruction.operands[1]);
    BasicBlock* here = ir_.GetInsertBlock();
    Function kernel = std::move(function_);
    llvm::Type* word = ir_.getInt64Ty();
    begin_function(
        llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getPtrTy(), word, word, ir_.getPtrTy()}, false),
        "task");
    function_.is_task = true;
    emit_body(instruction.body);
    ir_.CreateRetVoid();
    const Function task = std::exchange(function_, std::move(kernel));

    ir_.SetInsertPoint(here);
    Value* environment = array_of(task.captured);
    Value* is_small = ir_.CreateICmpSLE(count, grain);
    when(is_small, [&] { ir_.CreateCall(task.code, {environment, ir_.getInt64(0), count, workspace()}); });
    when(ir_.CreateNot(is_small), [&] {
      serve(kernel::Service::Parallel,
            {ir_.CreatePtrToInt(task.code, word), ir_.CreatePtrToInt(environment, word), count, grain});
    });
  }

  llvm::Module& module_;
  const loops::Routine& routine_;
  const std::span<const Subroutine> subroutines_;
  const InstructionSet& set_;
  llvm::IRBuilder<> ir_;
  Pointwise pointwise_;
  std::vector<Value*> values_;
  /// Of each buffer that is on the stack or is a table.
  std::vector<Value*> own_memory_;
  Function function_;
  /// The start of each Block, and what follows it.
  std::map<Id, std::pair<BasicBlock*, BasicBlock*>> blocks_;
  Id vector_loop_ = 0;
  /// How many lanes are active, and which. Both are null for all.
  Value* active_count_ = nullptr;
  Value* mask_ = nullptr;
};

}  // namespace

llvm::Function* emit_kernel(llvm::Module& module, const loops::Program& program, const InstructionSet& set,
                            const InstructionSet& plain, const std::string& name) {
  const auto set_for = [&](const loops::Routine& routine) -> const InstructionSet& {
    const auto is_dot = [](const loops::Instruction& one) {
      return one.opcode == Opcode::Dot || one.opcode == Opcode::DotDigits;
    };
    return std::ranges::any_of(routine.instructions, is_dot) ? set : plain;
  };
  std::vector<Subroutine> subroutines;
  for (const loops::Routine& routine : program.subroutines)
    subroutines.push_back(
        {Emitter(module, routine, subroutines, set_for(routine)).emit("subroutine"), routine.word_count});
  return Emitter(module, program.kernel, subroutines, set_for(program.kernel)).emit(name);
}

}  // namespace rushlight::codegen
