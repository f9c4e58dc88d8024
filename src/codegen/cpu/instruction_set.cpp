#include "codegen/cpu/instruction_set.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>

namespace rushlight::codegen {

InstructionSet::InstructionSet(const llvm::TargetMachine& backend)
    : triple(backend.getTargetTriple()),
      cpu(backend.getTargetCPU()),
      features(backend.getTargetFeatureString()) {
  arithmetic.fuses = converts_by_doubles = backend.getTargetTriple().isAArch64();
  if (backend.getTargetTriple().isAArch64()) half_conversions = HalfConversions::Native;
  prefetches = !backend.getTargetTriple().isWasm();
  has_accurate_c_library = !backend.getTargetTriple().isOSWindows();
  const auto has = [&](const char* feature) { return backend.getMCSubtargetInfo()->checkFeatures(feature); };
  has_arm_dots = triple.isAArch64() && has("+dotprod");
  if (!triple.isX86()) return;
  has_vnni = has(has("+avx512f") ? "+avx512vnni" : "+avxvnni");
  has_bfloat16_dots = has("+avx512bf16");
  vector_bytes = has("+avx512f") ? 64 : has("+avx2") ? 32 : 16;
  masks = has("+avx512f") ? Masks::Free : has("+avx2") ? Masks::Words : Masks::None;
  if (has("+f16c")) half_conversions = HalfConversions::F16c;
  arithmetic = {.fuses = has("+fma"), .rounds = has("+sse4.1")};
}

llvm::Function* InstructionSet::new_function(llvm::Module& module, llvm::FunctionType* type,
                                             const std::string& name) const {
  llvm::Function* function = llvm::Function::Create(type, llvm::Function::InternalLinkage, name, module);
  function->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
  function->setDoesNotThrow();
  function->addFnAttr("target-cpu", cpu);
  function->addFnAttr("target-features", features);
  function->addFnAttr("min-legal-vector-width", "512");
  function->addFnAttr("prefer-vector-width", "512");
  // True, since torch.set_flush_denormal can change the mode. It also turns off LLVM 19's reasoning about
  // comparisons with zero, which takes `fabs(x) > 0` for `x > 0`.
  function->addFnAttr("denormal-fp-math", "dynamic,dynamic");
  return function;
}

}  // namespace rushlight::codegen
