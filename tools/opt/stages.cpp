#include "stages.h"

#include <dlfcn.h>

#include "codegen/cpu/host_machine.h"
#include "codegen/cpu/plugin.h"
#include "codegen/gpu/emit.h"
#include "codegen/gpu/machine.h"
#include "ir/places.h"
#include "ir/scanner.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "loops/text.h"
#include "loops/verifier.h"
#include "loops/write.h"
#include "lowering/region.h"
#include "lowering/written_signature.h"
#include "primitives/text.h"
#include "primitives/verifier.h"
#include "schedule/plan.h"

namespace rushlight::opt {
namespace {

std::string from_loops(const loops::Program& program, const Options& options, Stage last) {
  loops::verify(program);
  if (last == Stage::Loops) return print(program);
  if ((program.block_threads > 0) != (last == Stage::Cuda))
    throw UsageError("cuda is the last stage for a GPU, as llvm and assembly are for a CPU");
  if (last == Stage::Cuda) return codegen::gpu::emit(program, {}).text;
  void* library = dlopen(codegen::kPluginFile, RTLD_NOW | RTLD_LOCAL);
  void* plugin = library != nullptr ? dlsym(library, codegen::kPluginSymbol) : nullptr;
  if (plugin == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
  return static_cast<const codegen::Plugin*>(plugin)->show({&program, options.processor}, options.target,
                                                           last == Stage::Assembly);
}

std::string from_primitives(const primitives::Program& program, const Options& options, Stage last,
                            const std::set<int>& asserted_sites = {}) {
  primitives::verify(program);
  if (last == Stage::Primitives) return print(program);
  if (options.is_for_gpu) {
    if (last == Stage::Schedule) return print(schedule::plan(program, codegen::gpu::kMachine));
    codegen::gpu::Assertions assertions;
    for (const int site : asserted_sites) assertions[site];
    return from_loops(codegen::gpu::write_loops(program, assertions), options, last);
  }
  const schedule::Schedule plan = schedule::plan(
      program, options.target != nullptr ? options.target->processors[options.processor].machine
                                         : codegen::host_machine_with(options.vectors));
  return last == Stage::Schedule ? print(plan) : from_loops(loops::write(plan), options, last);
}

const ir::Function& chosen_function(const ir::Module& module, std::string name) {
  if (module.functions.empty()) throw std::runtime_error("there is no function to lower");
  if (name.empty()) name = module.methods.empty() ? module.functions[0].name : module.methods[0].function;
  const ir::Function* function = module.find_function(name);
  if (function == nullptr) throw std::runtime_error("there is no function @" + name);
  return *function;
}

/// The whole of a function, or an error that names what is in the way.
lowering::Region lower_whole(const ir::Module& module, const Options& options) {
  const ir::Function& function = chosen_function(module, options.function);
  lowering::WrittenSignature signature(module, function, options.inputs, options.slots);
  signature.modes.grad_enabled = options.grad_enabled;
  signature.modes.is_gpu = options.is_for_gpu;
  if (options.is_for_gpu) signature.modes.device = "cuda:0";
  lowering::Survey survey(function);
  lowering::Region region =
      lowering::lower({module, survey, *lowering::first_node(function), signature, options.fixes_sizes});
  if (const ir::Node* obstacle = region.obstacle) {
    const std::string place =
        obstacle->location != nullptr ? " at " + ir::describe_place(*obstacle->location) : "";
    throw std::runtime_error("cannot lower " + std::string(obstacle->kind()) + place + ": " + region.reason);
  }
  if (region.declined) throw std::runtime_error("@" + function.name + " computes nothing with tensors");
  return region;
}

std::string from_ir(ir::Module& module, const Options& options, Stage last) {
  ir::verify(module);
  for (const passes::NamedPass& pass : options.passes) {
    try {
      pass.run(module);
      ir::verify(module);
    } catch (const std::exception& error) {
      throw std::runtime_error("after --" + std::string(pass.name) + ": " + error.what());
    }
  }
  if (last == Stage::Ir) return ir::print(module, options.with_locations);
  const lowering::Region region = lower_whole(module, options);
  return from_primitives(*region.program, options, last, region.asserted_sites);
}

}  // namespace

std::string run_stages(const std::string& text, const Options& options) {
  ir::Scanner start(text);
  const Stage first = start.accept_word("primitives") ? Stage::Primitives
                      : start.accept_word("loops")    ? Stage::Loops
                                                      : Stage::Ir;
  const bool has_signature = !options.inputs.empty() || !options.slots.empty();
  const Stage last = options.last.value_or(has_signature ? Stage::Primitives : first);
  if (first != Stage::Ir && (has_signature || !options.passes.empty()))
    throw UsageError("passes and signatures are for IR, which this text is not");
  if (last < first) throw UsageError("the text is already past that stage");
  if (first == Stage::Loops) return from_loops(loops::parse(text), options, last);
  if (first == Stage::Primitives) return from_primitives(*primitives::parse(text), options, last);
  return from_ir(*ir::parse(text), options, last);
}

}  // namespace rushlight::opt
