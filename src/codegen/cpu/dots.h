#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/cpu/instruction_set.h"
#include "primitives/primitive.h"

// The instructions on words of narrow parts, as loops/opcodes.def specifies them.

namespace rushlight::codegen {

llvm::Value* take_field(llvm::IRBuilder<>& ir, llvm::Value* words, int part_bytes, int first_bit, int bits);

/// As a float, the bfloat16 that starts at this bit of each word.
llvm::Value* take_bfloat16(llvm::IRBuilder<>& ir, llvm::Value* words, int first_bit);

/// All three have the same lanes. Ints give the same sum on every processor.
llvm::Value* add_dots(llvm::IRBuilder<>& ir, const InstructionSet& set, primitives::DotForm form,
                      llvm::Value* sum, llvm::Value* left, llvm::Value* right);

/// The high or the low digits of two scalar words, as one.
llvm::Value* digits_of(llvm::IRBuilder<>& ir, llvm::Value* first, llvm::Value* second, bool are_high);
/// As for Quads, with any signed bytes on the left, where there is one scalar word.
llvm::Value* add_signed_quads(llvm::IRBuilder<>& ir, const InstructionSet& set, llvm::Value* sum,
                              llvm::Value* left, llvm::Value* right);

}  // namespace rushlight::codegen
