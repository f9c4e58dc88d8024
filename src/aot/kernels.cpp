#include "aot/kernels.h"

#include "loops/verifier.h"
#include "loops/write.h"
#include "primitives/verifier.h"
#include "schedule/plan.h"

namespace rushlight::aot {
namespace {

template <class Test>
bool has_instruction(const loops::Program& program, const Test& test) {
  const auto is_in = [&](const loops::Routine& routine) {
    return std::ranges::any_of(routine.instructions, test);
  };
  return is_in(program.kernel) || std::ranges::any_of(program.subroutines, is_in);
}

bool may_be_imprecise(const loops::Program& program) {
  return has_instruction(program, [](const loops::Instruction& instruction) {
    return instruction.opcode == loops::Opcode::Return &&
           kernel::Outcome::of(static_cast<int32_t>(instruction.word)).status == kernel::Status::Imprecise;
  });
}

/// Whether a program for `base` has products that `better` has an instruction for, and `base` has not.
bool gains(const loops::Program& program, const schedule::Machine& base, const schedule::Machine& better) {
  return has_instruction(program, [&](const loops::Instruction& instruction) {
    if (instruction.opcode == loops::Opcode::Dot) return better.has_fused_dots && !base.has_fused_dots;
    const bool takes_bfloat16 =
        instruction.opcode == loops::Opcode::Field && instruction.element == primitives::Element::Float32;
    return takes_bfloat16 && better.has_bfloat16_dots;
  });
}

Kernel::Slots sizes_in(const schedule::Schedule& schedule, const std::vector<std::vector<int>>& slots) {
  Kernel::Slots all;
  for (const std::vector<int>& slot : slots) {
    std::set<primitives::Polynomial>& sizes = all.emplace_back();
    for (const int buffer : slot)
      sizes.insert(schedule.buffers[buffer].count * info(schedule.buffers[buffer].element).bytes);
  }
  return all;
}

Kernel plan_kernel(const Plan& plan, const Variant& variant, const schedule::Machine& machine,
                   Weights& weights) {
  const schedule::Schedule schedule = schedule::plan(*variant.program, machine);
  Kernel kernel{.program = loops::write(schedule), .thread_bytes = schedule.workspace_bytes};
  loops::verify(kernel.program);

  std::map<int, const Binding*> by_word;
  for (const Binding& binding : variant.bindings) {
    if (binding.from == Binding::From::Weight) by_word[binding.word] = &binding;
  }
  const auto bytes_of = [&](int word) { return plan.weights[by_word.at(word)->index].bytes; };
  for (const schedule::FrozenPack& pack : schedule.frozen_packs)
    kernel.weights.emplace_back(pack.word, weights.add(bytes_of(pack.input_word), pack.packing));
  const std::set<int> read = words_read(kernel.program);
  for (const auto& [word, binding] : by_word) {
    if (read.contains(word)) kernel.weights.emplace_back(word, weights.add(bytes_of(word), binding->packing));
  }

  kernel.slots = sizes_in(schedule, schedule.slots);
  kernel.private_slots = sizes_in(schedule, schedule.private_slots);
  return kernel;
}

}  // namespace

Kernels plan_kernels(const Plan& plan, const codegen::Target& target, bool allows_winograd,
                     Weights& weights) {
  Kernels kernels;
  const auto add = [&](const Variant& variant, int processor, bool with_winograd) {
    schedule::Machine machine = target.processors[processor].machine;
    machine.allows_winograd = with_winograd;
    kernels.all.push_back(plan_kernel(plan, variant, machine, weights));
    kernels.all.back().processor = processor;
    return static_cast<int>(kernels.all.size()) - 1;
  };
  for (const Method& method : plan.methods) {
    for (const Variant& variant : method.variants) {
      primitives::verify(*variant.program);
      std::vector<int>& places = kernels.of[&variant];
      const bool may_be_slow = variant.only_fails || variant.is_rare;
      places.resize(2 * target.processors.size(), may_be_slow ? add(variant, 0, false) : 0);
      if (may_be_slow) continue;
      const auto add_own = [&](size_t processor) {
        const int fast = places[2 * processor] = add(variant, static_cast<int>(processor), allows_winograd);
        places[2 * processor + 1] = may_be_imprecise(kernels.all[fast].program)
                                        ? add(variant, static_cast<int>(processor), false)
                                        : fast;
      };
      // The widest comes first, so that the weights are in its order.
      for (size_t processor = target.processors.size(); processor-- > 0;) {
        if (!target.processors[processor].base) add_own(processor);
      }
      for (size_t processor = 0; processor < target.processors.size(); ++processor) {
        const codegen::Processor& own = target.processors[processor];
        if (!own.base) continue;
        const size_t base = *own.base;
        if (gains(kernels.all[places[2 * base]].program, target.processors[base].machine, own.machine)) {
          add_own(processor);
          kernels.has_dots = true;
        } else {
          places[2 * processor] = places[2 * base];
          places[2 * processor + 1] = places[2 * base + 1];
        }
      }
    }
  }
  return kernels;
}

std::map<int, const primitives::Node*> outputs_of(const Variant& variant) {
  std::map<int, const primitives::Node*> outputs;
  for (const primitives::Node* node : variant.program->main.nodes) {
    if (const auto* output = node->find<primitives::payload::Output>()) outputs[output->number] = node;
  }
  return outputs;
}

}  // namespace rushlight::aot
