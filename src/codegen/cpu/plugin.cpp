#include "codegen/cpu/plugin.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>

#include <map>

#include "codegen/cpu/backend.h"
#include "codegen/cpu/emit.h"
#include "codegen/cpu/library.h"
#include "codegen/cpu/support_library.h"

namespace rushlight::codegen {
namespace {

namespace orc = llvm::orc;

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
      builder.getFeatures().AddFeature(vectors == Vectors::Avx2 ? "avx512f" : "sse3", false);
      if (vectors != host_vectors()) builder.getFeatures().AddFeature("avxvnni", false);
    }
    machine = check(builder.createTargetMachine());
  }
  return *machine;
}

std::string describe() {
  const orc::JITTargetMachineBuilder machine = host_machine();
  return "LLVM " LLVM_VERSION_STRING " " + machine.getCPU() + " " + machine.getFeatures().getString();
}

std::unique_ptr<llvm::Module> build(llvm::LLVMContext& context, llvm::TargetMachine& machine,
                                    const loops::Program& program, const std::string& name) {
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = new_module(context, machine);
  const InstructionSet set(machine);
  emit_kernel(*module, program, set, set, name)->setLinkage(llvm::Function::ExternalLinkage);
  verify(*module);
  optimize_kernels(*module, machine);
  avoid_support_library(*module);
  return module;
}

std::string compile(const loops::Program& program, const std::string& name) {
  llvm::TargetMachine& machine = machine_for(vectors_of_width(program.vector_bytes));
  llvm::LLVMContext context;
  return check(orc::SimpleCompiler(machine)(*build(context, machine, program, name)))->getBuffer().str();
}

std::string show(const Standalone::Kernel& kernel, const Target* target, bool as_assembly) {
  const std::unique_ptr<llvm::TargetMachine> other =
      target != nullptr ? backend_for(*target, target->processors[kernel.processor]) : nullptr;
  llvm::TargetMachine& machine = other ? *other : machine_for(vectors_of_width(kernel.program->vector_bytes));
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = build(context, machine, *kernel.program, "kernel");
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (as_assembly) {
    write_code(*module, machine, llvm::CodeGenFileType::AssemblyFile, stream);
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

extern "C" [[gnu::visibility("default")]] const Plugin rushlight_codegen_plugin = {describe, compile, show,
                                                                                   load, write_library};

}  // namespace rushlight::codegen
