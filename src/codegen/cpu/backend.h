#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <stdexcept>

#include "codegen/cpu/targets.h"

// The parts of LLVM that take a module to machine code.

namespace rushlight::codegen {

inline void check(llvm::Error error) {
  if (error) throw std::runtime_error(llvm::toString(std::move(error)));
}

template <class T>
T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

/// Starts that target's back end, and no other.
std::unique_ptr<llvm::TargetMachine> backend_for(const Target& target, const Processor& processor);

std::unique_ptr<llvm::Module> new_module(llvm::LLVMContext& context, const llvm::TargetMachine& backend);
void verify(const llvm::Module& module);

/// For a module of kernels, which arrive vectorised and tiled, so that little is left to do.
void optimize_kernels(llvm::Module& module, llvm::TargetMachine& backend);
void optimize_for_size(llvm::Module& module, llvm::TargetMachine& backend);
/// Keeps one of each set of equal functions or tables.
void merge_duplicates(llvm::Module& module, llvm::TargetMachine& backend);

void write_code(llvm::Module& module, llvm::TargetMachine& backend, llvm::CodeGenFileType type,
                llvm::raw_pwrite_stream& stream);

}  // namespace rushlight::codegen
