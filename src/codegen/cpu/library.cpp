#include "codegen/cpu/library.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Linker/Linker.h>

#include "codegen/cpu/archive.h"
#include "codegen/cpu/backend.h"
#include "codegen/cpu/emit.h"
#include "codegen/cpu/support_library.h"

namespace rushlight::codegen {
namespace {

using llvm::GlobalValue;
using llvm::Module;

constexpr std::string_view kExported = "model_";
constexpr const char* kKernels = "rushlight_kernels";

void export_as(GlobalValue& value, const std::string& name) {
  value.setName(name);
  if (value.getName() != name) throw std::runtime_error("the library would have two symbols named " + name);
}

void hide_or_export(Module& runtime, const std::string& prefix) {
  std::vector<std::pair<GlobalValue*, std::string>> exported;
  for (GlobalValue& value : runtime.global_values()) {
    if (value.isDeclaration() || value.getName().starts_with("llvm.")) continue;
    if (value.hasLocalLinkage() || !value.getName().starts_with(kExported)) {
      if (!value.hasLocalLinkage()) value.setLinkage(GlobalValue::InternalLinkage);
      // With the dot, no name of the user's can be the same.
      if (!value.getName().starts_with("rushlight_")) value.setName("runtime." + value.getName().str());
      continue;
    }
    exported.emplace_back(&value, prefix + "_" + value.getName().substr(kExported.size()).str());
    value.setName("");
  }
  for (const auto& [value, name] : exported) export_as(*value, name);
}

llvm::Type* type_of(llvm::IRBuilder<>& ir, Standalone::Entry::Type type) {
  using Type = Standalone::Entry::Type;
  if (type == Type::Pointer) return ir.getPtrTy();
  return type == Type::Double ? ir.getDoubleTy() : ir.getIntNTy(type == Type::Bool ? 8 : 64);
}

void add_entry(Module& runtime, const Standalone& library, size_t number) {
  const Standalone::Entry& entry = library.entries[number];
  llvm::Function* call = runtime.getFunction("rushlight_call");
  if (call == nullptr) throw std::runtime_error("the runtime does not define rushlight_call");
  llvm::IRBuilder<> ir(runtime.getContext());
  std::vector<llvm::Type*> types = {ir.getPtrTy()};
  for (const Standalone::Entry::Type type : entry.parameters) types.push_back(type_of(ir, type));
  types.push_back(ir.getPtrTy());
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(call->getReturnType(), types, false),
                             GlobalValue::ExternalLinkage, "", runtime);
  export_as(*function, library.prefix + "_" + entry.name);
  function->addFnAttrs(llvm::AttrBuilder(ir.getContext(), call->getAttributes().getFnAttrs()));

  ir.SetInsertPoint(llvm::BasicBlock::Create(ir.getContext(), "", function));
  llvm::Type* word = ir.getInt64Ty();
  llvm::Value* words = ir.CreateAlloca(llvm::ArrayType::get(word, entry.parameters.size()));
  for (unsigned i = 0; i < entry.parameters.size(); ++i) {
    llvm::Value* value = function->getArg(i + 1);
    if (value->getType()->isIntegerTy(8)) value = ir.CreateZExt(ir.CreateIsNotNull(value), word);
    ir.CreateStore(ir.CreateBitOrPointerCast(value, word), ir.CreateConstGEP1_64(word, words, i));
  }
  ir.CreateRet(
      ir.CreateCall(call, {function->getArg(0), llvm::ConstantInt::get(call->getArg(1)->getType(), number),
                           words, function->getArg(types.size() - 1)}));
}

llvm::Value* call_host(llvm::IRBuilder<>& ir, llvm::Function& caller, const Standalone::Callable& callable) {
  using Type = Standalone::Entry::Type;
  llvm::Type* word = ir.getInt64Ty();
  std::vector<llvm::Value*> arguments = {ir.CreateIntToPtr(caller.getArg(2), ir.getPtrTy())};
  std::vector<llvm::Type*> types = {ir.getPtrTy()};
  for (const Type type : callable.parameters) {
    llvm::Value* place = ir.CreateConstGEP1_64(word, caller.getArg(3), 2 * (arguments.size() - 1));
    llvm::Value* address = ir.CreateIntToPtr(ir.CreateLoad(word, place), ir.getPtrTy());
    // Every target is little-endian, so a bool is the first byte of its word.
    types.push_back(type_of(ir, type));
    arguments.push_back(type == Type::Pointer ? address : ir.CreateLoad(types.back(), address));
  }
  llvm::Type* returned = callable.result ? type_of(ir, *callable.result) : ir.getVoidTy();
  llvm::CallInst* call = ir.CreateCall(llvm::FunctionType::get(returned, types, false),
                                       ir.CreateIntToPtr(caller.getArg(1), ir.getPtrTy()), arguments);
  for (unsigned i = 0; i < types.size(); ++i) {
    if (types[i]->isIntegerTy(8)) call->addParamAttr(i, llvm::Attribute::ZExt);
  }
  if (!callable.result) return ir.getInt64(0);
  return callable.result == Type::Bool ? ir.CreateZExt(ir.CreateAnd(call, 1), word)
                                       : ir.CreateBitCast(call, word);
}

void define_host_calls(Module& runtime, const Standalone& library) {
  llvm::Function* function = runtime.getFunction("rushlight_call_host");
  if (function == nullptr) return;
  llvm::IRBuilder<> ir(runtime.getContext());
  function->setLinkage(GlobalValue::InternalLinkage);
  const auto add_block = [&] { return llvm::BasicBlock::Create(ir.getContext(), "", function); };
  ir.SetInsertPoint(add_block());
  llvm::SwitchInst* choice = ir.CreateSwitch(function->getArg(0), add_block());
  ir.SetInsertPoint(choice->getDefaultDest());
  ir.CreateRet(ir.getInt64(0));
  for (const Standalone::Callable& callable : library.callables) {
    ir.SetInsertPoint(add_block());
    choice->addCase(ir.getInt64(choice->getNumCases()), ir.GetInsertBlock());
    ir.CreateRet(call_host(ir, *function, callable));
  }
}

llvm::GlobalVariable* define(Module& module, llvm::Constant* value, GlobalValue::LinkageTypes linkage) {
  return new llvm::GlobalVariable(module, value->getType(), true, linkage, value);
}

void define_table(Module& runtime, const std::vector<kernel::Word>& words) {
  llvm::GlobalVariable* declared = runtime.getNamedGlobal("rushlight_table");
  if (declared == nullptr) return;
  llvm::GlobalVariable* table = define(runtime, llvm::ConstantDataArray::get(runtime.getContext(), words),
                                       GlobalValue::InternalLinkage);
  table->setAlignment(declared->getAlign());
  table->takeName(declared);
  declared->replaceAllUsesWith(table);
  declared->eraseFromParent();
}

std::unique_ptr<Module> build_runtime(llvm::LLVMContext& context, llvm::TargetMachine& backend,
                                      const Standalone& library) {
  std::unique_ptr<Module> runtime =
      check(llvm::parseBitcodeFile(llvm::MemoryBufferRef(library.runtime, "runtime"), context));
  // It would have the path that the runtime was compiled at.
  runtime->setSourceFileName(library.prefix);
  hide_or_export(*runtime, library.prefix);
  for (size_t number = 0; number < library.entries.size(); ++number) add_entry(*runtime, library, number);
  define_host_calls(*runtime, library);
  define_table(*runtime, library.table);
  verify(*runtime);
  optimize_for_size(*runtime, backend);
  return runtime;
}

std::unique_ptr<Module> build_kernels(llvm::LLVMContext& context, llvm::TargetMachine& backend,
                                      const Standalone& library) {
  std::vector<InstructionSet> sets;
  for (const Processor& processor : library.target->processors)
    sets.emplace_back(*backend_for(*library.target, processor));
  std::unique_ptr<Module> module = new_module(context, backend);
  std::vector<llvm::Constant*> kernels;
  for (const auto& [program, processor] : library.kernels) {
    int plain = processor;
    while (const std::optional<int> base = library.target->processors[plain].base) plain = *base;
    kernels.push_back(emit_kernel(*module, *program, sets.at(processor), sets.at(plain), "kernel"));
  }
  auto* type = llvm::ArrayType::get(llvm::PointerType::getUnqual(context), kernels.size());
  define(*module, llvm::ConstantArray::get(type, kernels), GlobalValue::ExternalLinkage)->setName(kKernels);
  verify(*module);
  merge_duplicates(*module, backend);
  optimize_kernels(*module, backend);
  merge_duplicates(*module, backend);
  return module;
}

}  // namespace

std::string write_library(const Standalone& library) {
  const std::unique_ptr<llvm::TargetMachine> backend =
      backend_for(*library.target, library.target->processors[0]);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  const std::unique_ptr<Module> module = build_runtime(context, *backend, library);
  std::unique_ptr<Module> kernels = build_kernels(context, *backend, library);
  module->setTargetTriple(kernels->getTargetTriple());
  if (llvm::Linker::linkModules(*module, std::move(kernels)))
    throw std::runtime_error("cannot link the kernels with the runtime");
  module->getNamedGlobal(kKernels)->setLinkage(GlobalValue::InternalLinkage);

  std::string weights_symbol;
  if (llvm::GlobalVariable* weights = module->getNamedGlobal("rushlight_weights")) {
    weights_symbol = library.prefix + "_rushlight_weights";
    export_as(*weights, weights_symbol);
    weights->setVisibility(GlobalValue::HiddenVisibility);
  }
  avoid_support_library(*module);
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  write_code(*module, *backend, llvm::CodeGenFileType::ObjectFile, stream);
  return write_archive(*backend, library.prefix, code.str(), weights_symbol, library.weights);
}

}  // namespace rushlight::codegen
