#pragma once

#include <llvm/IR/Module.h>

namespace rushlight::codegen {

/// Takes out what LLVM would leave to a compiler's own support library, since the host's compiler may be any.
/// It comes after all optimisation, which could bring those back.
void avoid_support_library(llvm::Module& module);

}  // namespace rushlight::codegen
