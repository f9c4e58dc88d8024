#include "loops/write.h"

#include "loops/nests.h"
#include "loops/procedures.h"
#include "loops/products.h"
#include "loops/prologue.h"
#include "loops/remove_unused.h"
#include "loops/share_steps.h"
#include "loops/sweeps.h"
#include "loops/tabulate_calls.h"
#include "loops/team_steps.h"

namespace rushlight::loops {
namespace {

namespace payload = primitives::payload;
using kernel::Status;
using primitives::Nodes;

/// Each look for an interrupt says when the next is due.
constexpr int64_t kTurnsBeforeFirstPoll = 4;

class KernelWriter {
 public:
  KernelWriter(const schedule::Schedule& schedule, Routine& kernel)
      : writer_(kernel, schedule.machine.thread_cost), elements_(schedule, writer_) {}

  void run() {
    write_prologue(elements_);
    if (!is_for_gpu()) turns_until_poll_ = writer_.declare(writer_.integer(kTurnsBeforeFirstPoll));
    write(elements_.schedule.steps);
    writer_.leave({Status::Done});
    writer_.finish();
  }

 private:
  bool is_for_gpu() const { return elements_.schedule.machine.is_gpu(); }

  void write(const std::vector<schedule::Step>& steps) {
    for (const schedule::Step& step : steps)
      std::visit([this](const auto& work) { this->write(work); }, step.work);
  }

  template <class Work>
  void write(const Work& work) {
    if constexpr (requires { work.reach; }) {
      if (is_for_gpu()) return write_launches(elements_, work);
    }
    writer_.nest({.opcode = Opcode::Step}, [&](Id) { write_step(elements_, work); });
  }

  void write(const schedule::Sweep& sweep) {
    writer_.nest({.opcode = Opcode::Step},
                 [&](Id) { write_sweep(elements_, sweep, [&] { write(sweep.body); }); });
  }

  void write(const schedule::LibraryProduct& product) { write_library_call(elements_, product); }

  /// The one element of a value.
  Id single(const Node& node, bool computing = false) {
    const Index origin(node.rank());
    const Id value = computing ? elements_.compute(node, origin) : elements_.get(node, origin);
    elements_.forget();
    return value;
  }

  void write(const schedule::Scalar& scalar) {
    const Node& node = *scalar.node;
    if (node.prim == Prim::Check)
      return writer_.leave_unless(single(*node.operands[0]), node.as<payload::Failure>());
    if (node.prim == Prim::Fail) return writer_.leave(node.as<payload::Failure>());
    if (node.prim != Prim::Yield)
      return writer_.bind(node.id,
                          single(node, elements_.schedule.homes[node.id] == schedule::Home::Register));
    writer_.emit({.opcode = Opcode::Yield,
                  .element = node.operands[0]->element,
                  .word = node.as<payload::InWord>().word,
                  .operands = {single(*node.operands[0])}});
  }

  /// A new buffer of one element, on the stack.
  int cell_with(Id value, Element element) {
    std::vector<Buffer>& buffers = writer_.routine().buffers;
    const int cell = static_cast<int>(buffers.size());
    buffers.push_back({.element = element, .place = Buffer::Place::Stack, .count = 1});
    writer_.store(cell, 0, value);
    return cell;
  }

  void write(const schedule::Call& call) {
    const Node& node = *call.node;
    const auto address_of = [&](int buffer) {
      return writer_.emit({.opcode = Opcode::Address, .word = buffer});
    };
    const int result = cell_with(writer_.constant(node.element, 0), node.element);
    std::vector<Id> arguments = {single(*node.operands[0]), address_of(result)};
    for (size_t i = 1; i < node.operands.size(); ++i) {
      const Node& operand = *node.operands[i];
      const Polynomial count = operand.rank() > 0 ? operand.shape[0]->polynomial : 1;
      arguments.push_back(
          address_of(operand.is_single() ? cell_with(single(operand), operand.element) : call.buffers[i]));
      arguments.push_back(
          writer_.first_lane(count * (is_float(operand.element) ? 0 : info(operand.element).bytes)));
    }
    writer_.call(kernel::Service::Call, std::move(arguments), Status::Interrupted);
    writer_.bind(node.id, writer_.load(result, 0));
  }

  void write(const schedule::Control& control) {
    const Node& node = *control.node;
    if (node.prim == Prim::When) {
      writer_.nest({.opcode = Opcode::When, .operands = {single(*node.operands[0])}},
                   [&](Id) { write(control.body); });
    } else if (node.prim == Prim::Block || node.prim == Prim::Loop) {
      write_block(control);
    } else {
      write_jump(control);
    }
  }

  void write_block(const schedule::Control& control) {
    const Node& node = *control.node;
    const Nodes& receivers = node.as<payload::Control>().receivers;
    for (const Node* receiver : receivers) {
      if (receiver->is_single())
        variables_[receiver] = writer_.declare(writer_.constant(receiver->element, 0));
    }
    if (node.prim == Prim::Loop) pass(control);
    writer_.nest({.opcode = Opcode::Block}, [&](Id id) {
      blocks_[&node] = id;
      if (node.prim == Prim::Loop) receive(receivers);
      write(control.body);
    });
    if (node.prim == Prim::Block) receive(receivers);
  }

  void write_jump(const schedule::Control& control) {
    const bool repeats = control.node->prim == Prim::Repeat;
    pass(control);
    // The host of a GPU looks for interrupts by itself.
    if (repeats && !is_for_gpu()) {
      writer_.accumulate(turns_until_poll_, Prim::Add, writer_.integer(-1));
      const Id is_due = writer_.apply(Prim::Eq, {writer_.read(turns_until_poll_), writer_.integer(0)});
      writer_.nest({.opcode = Opcode::When, .operands = {is_due}}, [&](Id) {
        writer_.assign(turns_until_poll_, writer_.call(kernel::Service::Poll, {}, Status::Interrupted));
      });
    }
    writer_.emit({.opcode = repeats ? Opcode::Repeat : Opcode::Exit,
                  .word = blocks_.at(control.node->as<payload::Target>().owner)});
  }

  /// A receiver with one element is a variable. The others get their values by the step's copies.
  void pass(const schedule::Control& control) {
    const Nodes& receivers = *receivers_of(*control.node);
    for (size_t i = 0; i < receivers.size(); ++i) {
      if (receivers[i]->is_single())
        writer_.assign(variables_.at(receivers[i]), single(*control.node->operands[i]));
    }
    write(control.copies);
  }

  void receive(const Nodes& receivers) {
    for (const Node* receiver : receivers) {
      if (receiver->is_single()) writer_.bind(receiver->id, writer_.read(variables_.at(receiver)));
    }
  }

  Writer writer_;
  Elements elements_;
  std::map<const Node*, Id> variables_;
  std::map<const Node*, Id> blocks_;
  Id turns_until_poll_ = 0;
};

}  // namespace

Program write(const schedule::Schedule& schedule) {
  Program program{.vector_bytes = schedule.machine.vector_bytes,
                  .block_threads = schedule.machine.block_threads,
                  .kernel = {.word_count = schedule.word_count}};
  KernelWriter(schedule, program.kernel).run();
  // First so that leftovers do not make equal steps differ, and then for what only the steps used.
  remove_unused(program.kernel);
  if (schedule.machine.is_gpu()) return program;
  share_steps(program);
  tabulate_calls(program.kernel);
  remove_unused(program.kernel);
  return program;
}

}  // namespace rushlight::loops
