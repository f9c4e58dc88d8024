#pragma once

#include <llvm/IR/IRBuilder.h>

#include "codegen/cpu/instruction_set.h"
#include "primitives/primitive.h"

// Floats of 16 bits. In memory each is an i16, and in a register it is the float of the same value.

namespace rushlight::codegen {

class NarrowFloats {
 public:
  NarrowFloats(llvm::IRBuilder<>& ir, const InstructionSet& set, primitives::Element element)
      : ir_(ir), set_(set), is_bfloat16_(element == primitives::Element::BFloat16) {}

  llvm::Value* from_bits(llvm::Value* bits) const;
  /// Of floats that have been rounded already.
  llvm::Value* to_bits(llvm::Value* x) const;
  /// To the nearest, and a half to the even neighbour.
  llvm::Value* round(llvm::Value* x) const;
  llvm::Value* round_double(llvm::Value* x) const;

 private:
  maths::Number number(llvm::Value* value) const { return {ir_, set_.arithmetic, value}; }
  /// The bits of the nearest float16s, by the processor's own instruction.
  llvm::Value* convert(llvm::Value* x) const;

  llvm::IRBuilder<>& ir_;
  const InstructionSet& set_;
  bool is_bfloat16_;
};

}  // namespace rushlight::codegen
