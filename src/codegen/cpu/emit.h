#pragma once

#include <llvm/IR/Module.h>

#include "codegen/cpu/plugin.h"

namespace rushlight::codegen {

/// Adds the program to `module` as a kernel::Kernel called `name`, already vectorised.
void emit_kernel(llvm::Module& module, const loops::Program& program, const std::string& name,
                 Resolver resolve);

}  // namespace rushlight::codegen
