#include "codegen/cpu/backend.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/IPO/ConstantMerge.h>
#include <llvm/Transforms/IPO/MergeFunctions.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Vectorize/LoadStoreVectorizer.h>

namespace rushlight::codegen {
namespace {

#define RUSHLIGHT_START_BACKEND(name) \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter()

void start_backend(const llvm::Triple& triple) {
  if (triple.isX86()) {
    RUSHLIGHT_START_BACKEND(X86);
    // For `cpuid` and the stack probe.
    LLVMInitializeX86AsmParser();
  } else if (triple.isAArch64()) {
    RUSHLIGHT_START_BACKEND(AArch64);
  } else {
    RUSHLIGHT_START_BACKEND(WebAssembly);
  }
}

/// LLVM 21 went from the names of triples to the triples themselves.
auto spelling_of(const llvm::Triple& triple) {
#if LLVM_VERSION_MAJOR >= 21
  return triple;
#else
  return triple.str();
#endif
}

struct Analyses {
  explicit Analyses(llvm::TargetMachine& backend) : builder(&backend) {
    builder.registerModuleAnalyses(modules);
    builder.registerFunctionAnalyses(functions);
    builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  }

  llvm::PassBuilder builder;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
};

}  // namespace

std::unique_ptr<llvm::TargetMachine> backend_for(const Target& target, const Processor& processor) {
  const llvm::Triple triple{std::string(target.triple)};
  start_backend(triple);
  std::string problem;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(spelling_of(triple), problem);
  if (found == nullptr) throw std::runtime_error(problem);
  // WebAssembly's plain code goes anywhere already. Its other model is for Emscripten's shared libraries.
  const llvm::Reloc::Model model = triple.isWasm() ? llvm::Reloc::Static : llvm::Reloc::PIC_;
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(spelling_of(triple), processor.cpu, processor.features, {}, model));
}

std::unique_ptr<llvm::Module> new_module(llvm::LLVMContext& context, const llvm::TargetMachine& backend) {
  auto module = std::make_unique<llvm::Module>("rushlight", context);
  module->setTargetTriple(spelling_of(backend.getTargetTriple()));
  module->setDataLayout(backend.createDataLayout());
  return module;
}

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) throw std::runtime_error("invalid LLVM IR: " + problems);
}

void optimize_kernels(llvm::Module& module, llvm::TargetMachine& backend) {
  Analyses analyses(backend);
  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SimplifyCFGPass());
  // Offsets must be folded before buffers can become registers.
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  if (backend.getTargetTriple().isAArch64()) {
    // The terms of a tile's row are loaded together, and multiplied from their lanes.
    passes.addPass(llvm::LoadStoreVectorizerPass());
    passes.addPass(llvm::InstCombinePass());
  }
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) passes.run(function, analyses.functions);
  }
}

void optimize_for_size(llvm::Module& module, llvm::TargetMachine& backend) {
  Analyses analyses(backend);
  analyses.builder.registerCGSCCAnalyses(analyses.call_graphs);
  analyses.builder.registerLoopAnalyses(analyses.loops);
  analyses.builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::Os).run(module, analyses.modules);
}

void merge_duplicates(llvm::Module& module, llvm::TargetMachine& backend) {
  Analyses analyses(backend);
  llvm::ModulePassManager passes;
  passes.addPass(llvm::ConstantMergePass());
  passes.addPass(llvm::MergeFunctionsPass());
  // Tables name functions and functions name tables, so each round may allow another.
  for (size_t before = 0; before != module.size();) {
    before = module.size();
    passes.run(module, analyses.modules);
  }
}

void write_code(llvm::Module& module, llvm::TargetMachine& backend, llvm::CodeGenFileType type,
                llvm::raw_pwrite_stream& stream) {
  llvm::legacy::PassManager passes;
  if (backend.addPassesToEmitFile(passes, stream, nullptr, type))
    throw std::runtime_error("LLVM cannot write code for " + backend.getTargetTriple().str());
  passes.run(module);
}

}  // namespace rushlight::codegen
