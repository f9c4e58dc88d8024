#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "codegen/cpu/instruction_set.h"
#include "loops/program.h"

namespace rushlight::codegen {

using loops::Element;
using loops::Prim;

llvm::Type* type_of(llvm::LLVMContext& context, Element element, int lanes);

/// Emits the pointwise primitives, on scalars or on vectors of any width.
class Pointwise {
 public:
  Pointwise(llvm::IRBuilder<>& ir, const InstructionSet& set) : ir_(ir), set_(set) {}

  /// The operands have one number of lanes. `from` is the element type of the last.
  llvm::Value* apply(Prim prim, Element from, Element to, std::span<llvm::Value* const> operands);
  /// The denominator of a sigmoid, in fewer steps than its parts take.
  llvm::Value* one_plus_exp(llvm::Value* x);

 private:
  llvm::Value* round_to_odd(llvm::Value* x);
  llvm::Value* cast(llvm::Value* x, Element from, Element to);
  llvm::Value* on_integers(Prim prim, bool is_signed, llvm::Value* a, llvm::Value* b);
  llvm::Value* on_floats(Prim prim, std::span<llvm::Value* const> operands);
  llvm::Value* call_library(Prim prim, std::span<llvm::Value* const> operands);
  /// The module has one for each type and processor.
  llvm::Function* own_function(Prim prim, llvm::Type* type);
  llvm::Value* call_own(Prim prim, std::span<llvm::Value* const> operands);

  llvm::IRBuilder<>& ir_;
  const InstructionSet& set_;
};

}  // namespace rushlight::codegen
