#pragma once

#include <llvm/IR/IRBuilder.h>

#include "primitives/primitive.h"

namespace rushlight::codegen {

/// Emits `prim` of floats or doubles without a call or a branch, or gives null where there is no such
/// form. The error is at most 1.5 units in the last place for exp and log, and 3 for tanh and erf.
llvm::Value* inline_function(llvm::IRBuilder<>& ir, primitives::Prim prim, llvm::Value* x);
/// The denominator of a sigmoid, in fewer steps than its parts take.
llvm::Value* one_plus_exp(llvm::IRBuilder<>& ir, llvm::Value* x);

}  // namespace rushlight::codegen
