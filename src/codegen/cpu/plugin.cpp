#include "codegen/cpu/plugin.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include <map>
#include <stdexcept>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/machines.h"

namespace rushlight::codegen {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw std::runtime_error(llvm::toString(std::move(error)));
}

template <class T>
T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

orc::JITTargetMachineBuilder host_machine() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder machine = check(orc::JITTargetMachineBuilder::detectHost());
  machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  // Only MulAdd may fuse: eager rounds each product, and results such as a * b - a * b depend on it.
  machine.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Standard;
  return machine;
}

llvm::TargetMachine& machine_for(Vectors vectors) {
  static auto& machines = *new std::map<Vectors, std::unique_ptr<llvm::TargetMachine>>;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[vectors];
  if (machine == nullptr) {
    orc::JITTargetMachineBuilder builder = host_machine();
    if (builder.getTargetTriple().isX86() && vectors != Vectors::Avx512) {
      builder.getFeatures().AddFeature(vectors == Vectors::Avx2 ? "avx512f" : "avx", false);
    }
    machine = check(builder.createTargetMachine());
  }
  return *machine;
}

/// The code arrives vectorised and tiled, so little is left to do.
void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SimplifyCFGPass());
  // Offsets must be folded before buffers can become registers.
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) passes.run(function, functions);
  }
}

std::string describe() {
  const orc::JITTargetMachineBuilder machine = host_machine();
  return "LLVM " LLVM_VERSION_STRING " " + machine.getCPU() + " " + machine.getFeatures().getString();
}

std::unique_ptr<llvm::Module> build(llvm::LLVMContext& context, llvm::TargetMachine& machine,
                                    const loops::Program& program, const std::string& name,
                                    Resolver resolve) {
  context.setDiscardValueNames(true);
  auto module = std::make_unique<llvm::Module>(name, context);
  module->setDataLayout(machine.createDataLayout());
  emit_kernel(*module, program, name, resolve);

  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(*module, &stream)) throw std::runtime_error("invalid LLVM IR: " + problems);
  optimize(*module, machine);
  return module;
}

std::string compile(const loops::Program& program, const std::string& name, Resolver resolve) {
  llvm::TargetMachine& machine = machine_for(vectors_of_width(program.vector_bytes));
  llvm::LLVMContext context;
  return check(orc::SimpleCompiler(machine)(*build(context, machine, program, name, resolve)))
      ->getBuffer()
      .str();
}

std::string show(const loops::Program& program, Resolver resolve, bool as_assembly) {
  llvm::TargetMachine& machine = machine_for(vectors_of_width(program.vector_bytes));
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = build(context, machine, program, "kernel", resolve);
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (as_assembly) {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(*module);
  } else {
    module->print(stream, nullptr);
  }
  return std::string(text);
}

class LibraryFunctions : public orc::DefinitionGenerator {
 public:
  explicit LibraryFunctions(Resolver resolve) : resolve_(resolve) {}

  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/, orc::JITDylib& library,
                            orc::JITDylibLookupFlags /*flags*/, const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, unused] : wanted) {
      if (void* address = resolve_((*name).str().c_str())) {
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
      }
    }
    return found.empty() ? llvm::Error::success() : library.define(orc::absoluteSymbols(std::move(found)));
  }

 private:
  Resolver resolve_;
};

kernel::Kernel load(const std::string& object, const std::string& name, Resolver resolve) {
  // Never destroyed: kernels may still be running on other threads while the process exits.
  static orc::LLJIT& jit = *[&] {
    auto made = check(orc::LLJITBuilder()
                          .setJITTargetMachineBuilder(host_machine())
                          .setPlatformSetUp(orc::setUpInactivePlatform)
                          .create());
    made->getMainJITDylib().addGenerator(std::make_unique<LibraryFunctions>(resolve));
    return made.release();
  }();
  check(jit.addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
  return check(jit.lookup(name)).toPtr<kernel::Kernel>();
}

}  // namespace

/// The link sends the registration of static destructors here, which drops it. LLVM's would otherwise
/// run at exit while the background thread is still compiling.
// NOLINTNEXTLINE(*-reserved-identifier,*-identifier-naming,cert-dcl*)
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}

extern "C"
    [[gnu::visibility("default")]] const Plugin rushlight_codegen_plugin = {describe, compile, show, load};

}  // namespace rushlight::codegen
