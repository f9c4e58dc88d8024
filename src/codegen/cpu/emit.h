#pragma once

#include <llvm/IR/Module.h>

#include "codegen/cpu/instruction_set.h"
#include "loops/program.h"

namespace rushlight::codegen {

/// Adds the program to `module` as an internal kernel::Kernel called `name`, already vectorised. Routines
/// with no dot products take `plain`, so that they may be merged with those of a kernel for that.
llvm::Function* emit_kernel(llvm::Module& module, const loops::Program& program, const InstructionSet& set,
                            const InstructionSet& plain, const std::string& name);

}  // namespace rushlight::codegen
