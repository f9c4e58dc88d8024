#include "codegen/gpu/emit.h"

#include <bit>
#include <stdexcept>

#include "codegen/gpu/expressions.h"
#include "codegen/gpu/prelude.h"
#include "loops/launches/footprint.h"
#include "schedule/teams.h"

namespace rushlight::codegen::gpu {
namespace {

using loops::Buffer;
using loops::Id;
using loops::Instruction;
using loops::Opcode;
using schedule::kWarp;

/// CUDA passes a kernel at most 4 KB.
constexpr size_t kMostParameters = 4096 / sizeof(Word);

/// Turns of an innermost loop are written out, so that their loads wait together: up to so many, and so many
/// instructions. More would need many registers.
constexpr size_t kMostUnrolledTurns = 16;
constexpr size_t kMostUnrolledInstructions = 192;

/// Its names are numbered from 0, so that equal kernels have equal text.
class KernelWriter {
 public:
  KernelWriter(const loops::Routine& routine, Id launch, const Assertions& assertions)
      : routine_(routine), assertions_(assertions), is_single_block_(is_single_block(at(launch))) {
    footprint_.add(routine, launch);
    write(routine.instructions[launch].body);
    if (arguments_.size() > kMostParameters) throw std::runtime_error("a kernel has too many parameters");
  }

  const std::vector<Id>& arguments() const { return arguments_; }
  /// Its parameters and its body.
  std::string text() const {
    const std::string workspace = workspace_bytes_ == 0 ? ""
                                                        : "  __shared__ __align__(16) u8 workspace[" +
                                                              std::to_string(workspace_bytes_) + "];\n";
    return "(" + parameters_ + ") {\n" + workspace + head_ + body_ + "}\n";
  }

 private:
  const Instruction& at(Id id) const { return routine_.instructions[id]; }
  void line(const std::string& text) { body_ += std::string(2 * depth_, ' ') + text + '\n'; }
  std::string new_name(char kind) { return kind + std::to_string(name_count_++); }

  std::string add_parameter(const std::string& type, char kind, Id argument) {
    std::string name = new_name(kind);
    parameters_ += (arguments_.empty() ? "" : ", ") + type + " " + name;
    arguments_.push_back(argument);
    return name;
  }

  /// One that the kernel has not made is the host's, and comes as a word.
  std::string name_of(Id id) {
    const Instruction& value = at(id);
    if (value.opcode == Opcode::Constant) return literal(value.element, value.word);
    if (const auto known = names_.find(id); known != names_.end()) return known->second;
    const std::string word_type = is_float(value.element) ? "double" : "u64";
    const std::string word = add_parameter(word_type, 'a', id);
    return names_[id] =
               word_type == type_of(value.element) ? word : type_of(value.element) + "(" + word + ")";
  }

  std::string buffer_name(Word number) {
    const Buffer& buffer = routine_.buffers[number];
    const bool has_address = buffer.place == Buffer::Place::Address;
    std::string& name = buffers_[{buffer.element, has_address ? buffer.address : ~number}];
    if (!name.empty()) return name;
    const std::string type = stored_type_of(buffer.element);
    if (has_address) {
      const bool is_written = footprint_.writes(routine_, number);
      return name = add_parameter(is_written ? type + "*" : "const " + type + "* __restrict__", 'b',
                                  buffer.address);
    }
    name = new_name('s');
    // Whole words, which atomics may change.
    const int64_t count = (buffer.count + 4) / 4 * 4;
    if (buffer.place == Buffer::Place::Workspace) {
      head_ += "  " + type + "* const " + name + " = reinterpret_cast<" + type + "*>(workspace + " +
               std::to_string(buffer.offset) + ");\n";
      workspace_bytes_ =
          std::max(workspace_bytes_, buffer.offset + buffer.count * info(buffer.element).bytes);
    } else {
      head_ += "  __shared__ __align__(16) " + type + " " + name + "[" + std::to_string(count) + "];\n";
    }
    return name;
  }

  std::string element_of(const Instruction& access) {
    const std::string buffer = buffer_name(access.word);
    return buffer + "[" + name_of(access.operands[0]) + "]";
  }

  void define(Id id, const std::string& value) {
    const char* kind = at(id).opcode == Opcode::Declare ? "" : "const ";
    line(kind + type_of(at(id).element) + " " + (names_[id] = new_name('v')) + " = " + value + ";");
  }

  void write(const std::vector<Id>& body) {
    for (const Id id : body) write(id, at(id));
  }

  void nest(const std::string& head, const std::vector<Id>& body) {
    line(head + "{");
    ++depth_;
    write(body);
    --depth_;
    line("}");
  }

  void write(Id id, const Instruction& instruction) {
    std::vector<std::string> in;
    for (const Id operand : instruction.operands) in.push_back(name_of(operand));
    const std::string size = std::to_string(instruction.word);
    switch (instruction.opcode) {
      case Opcode::Apply:
        return define(
            id, formula(instruction.prim, at(instruction.operands.back()).element, instruction.element, in));
      case Opcode::Declare:
      case Opcode::Read:
        return define(id, in[0]);
      case Opcode::Assign:
        return line(in[0] + " = " + in[1] + ";");
      case Opcode::Load:
        return define(id, from_stored(instruction.element, element_of(instruction)));
      case Opcode::Store:
        return line(element_of(instruction) + " = " + to_stored(instruction.element, in[2]) + ";");
      case Opcode::Atomic:
        return write_atomic(instruction, in[2]);
      case Opcode::ThreadNumber:
        return define(id, "threadIdx.x");
      case Opcode::BlockNumber:
        return define(id, "blockIdx.x");
      case Opcode::Barrier:
        return line(instruction.word > kWarp ? "__syncthreads();" : "__syncwarp(team_mask(" + size + "));");
      case Opcode::Shuffle: {
        const Element element = instruction.element;
        const std::string passed = is_float(element)           ? type_of(element)
                                   : element == Element::Int64 ? "i64"
                                                               : "i32";
        return define(id, "__shfl_sync(team_mask(" + size + "), " + passed + "(" + in[0] + "), " + in[1] +
                              ", " + size + ")");
      }
      default:
        return write_control(id, instruction, in);
    }
  }

  void write_atomic(const Instruction& atomic, const std::string& value) {
    const Element element = atomic.element;
    const std::string place = "&" + element_of(atomic);
    if (atomic.prim == Prim::Add && info(element).bytes >= 4) {
      const std::string type = element == Element::Int32 ? "i32" : type_of(element);
      return line("atomicAdd(reinterpret_cast<" + type + "*>(" + place + "), " + type + "(" + value + "));");
    }
    if (atomic.prim == Prim::Max && element == Element::Int64)
      return line("atomicMax(reinterpret_cast<i64*>(" + place + "), i64(" + value + "));");
    const std::string combined =
        formula(atomic.prim, element, element, std::array{from_stored(element, "old"), value});
    line(std::string("change_atomically<") + (info(element).bytes == 8 ? "u64" : "u32") + ">(" + place +
         ", [=](" + stored_type_of(element) + " old) { return " + to_stored(element, combined) + "; });");
  }

  void write_control(Id id, const Instruction& control, const std::vector<std::string>& in) {
    switch (control.opcode) {
      case Opcode::Step:
        return nest("", control.body);
      case Opcode::When:
        return nest("if (" + in[0] + ") ", control.body);
      case Opcode::For:
        return write_loop(id, control, in);
      case Opcode::Block: {
        const std::string label = names_[id] = new_name('_');
        nest(has_jump(routine_, id, Opcode::Repeat) ? "again" + label + ": " : "", control.body);
        return has_jump(routine_, id, Opcode::Exit) ? line("after" + label + ":;") : void();
      }
      case Opcode::Exit:
      case Opcode::Repeat:
        return line((control.opcode == Opcode::Exit ? "goto after" : "goto again") +
                    names_.at(static_cast<Id>(control.word)) + ";");
      case Opcode::Return:
        if (control.word != 0) write_assertion(kernel::Outcome::of(static_cast<int32_t>(control.word)));
        return line("return;");
      default:
        throw std::runtime_error("a GPU has no code for " + std::string(info(control.opcode).name));
    }
  }

  size_t turns_to_unroll(const Instruction& loop) const {
    const bool is_counted = at(loop.operands[1]).opcode == Opcode::Constant;
    // Where a whole block shares a small loop, most threads have one turn. Copies would only slow NVRTC.
    if (!is_counted && is_single_block_ && loop.word > kWarp) return 1;
    if (!std::ranges::all_of(loop.body, [&](Id inner) { return at(inner).body.empty(); })) return 1;
    const size_t most = is_counted ? kMostUnrolledTurns : kMostUnrolledTurns / 4;
    return std::bit_floor(std::clamp<size_t>(kMostUnrolledInstructions / (loop.body.size() + 1), 1, most));
  }

  void write_loop(Id id, const Instruction& loop, const std::vector<std::string>& in) {
    line("#pragma unroll " + std::to_string(turns_to_unroll(loop)));
    // A signed counter cannot wrap around, so the compiler can tell the number of turns.
    const std::string counter = new_name('k');
    names_[id] = "u64(" + counter + ")";
    nest("for (i64 " + counter + " = " + in[0] + "; " + counter + " < i64(" + in[1] + "); " + counter +
             " += " + std::to_string(loop.word) + ") ",
         loop.body);
  }

  void write_assertion(kernel::Outcome failure) {
    const auto place = assertions_.find(failure.site);
    const std::string message = failure.status == kernel::Status::BadIndex
                                    ? "index out of bounds"
                                    : std::string(kernel::name_of(failure.status));
    line("if ((threadIdx.x | blockIdx.x) == 0) __assertfail(" +
         string_literal(place != assertions_.end() ? message + " at " + place->second : message) +
         R"(, "rushlight", 0, "fused kernel", 1);)");
  }

  const loops::Routine& routine_;
  const Assertions& assertions_;
  const bool is_single_block_;
  loops::Footprint footprint_;

  std::map<Id, std::string> names_;
  /// By their address, or else the complement of their number.
  std::map<std::pair<Element, Word>, std::string> buffers_;
  int name_count_ = 0;
  std::vector<Id> arguments_;
  int64_t workspace_bytes_ = 0;
  std::string parameters_;
  std::string head_;
  std::string body_;
  size_t depth_ = 1;
};

}  // namespace

Source emit(const loops::Program& program, const Assertions& assertions) {
  const loops::Routine& routine = program.kernel;
  Source source;
  std::map<std::pair<Word, std::string>, int> numbers;
  walk(routine, routine.body, [&](Id id) {
    if (routine.instructions[id].opcode != Opcode::Launch) return;
    const Word threads = routine.instructions[id].word;
    const KernelWriter writer(routine, id, assertions);
    const auto [kernel, is_new] = numbers.try_emplace({threads, writer.text()}, source.kernel_count);
    source.calls[id] = {kernel->second, writer.arguments()};
    if (!is_new) return;
    if (source.text.empty()) source.text = kPrelude;
    // Told that one block will do, the compiler takes the registers that it needs, and spills none to fit
    // more.
    source.text += "\nextern \"C\" __global__ void __launch_bounds__(" + std::to_string(threads) + ", 1) " +
                   Program::name_of(source.kernel_count++) + kernel->first.second;
  });
  return source;
}

}  // namespace rushlight::codegen::gpu
