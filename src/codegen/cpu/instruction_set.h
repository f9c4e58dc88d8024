#pragma once

#include <llvm/Target/TargetMachine.h>

#include <string>

#include "codegen/cpu/maths/number.h"

namespace rushlight::codegen {

/// What the choice of instructions depends on.
struct InstructionSet {
  enum class Masks : uint8_t {
    None,
    /// Loads and stores of whole words may leave lanes out.
    Words,
    /// Any instruction may, at nearly no cost.
    Free,
  };

  /// The instructions between float16 and float32.
  enum class HalfConversions : uint8_t { None, F16c, Native };

  explicit InstructionSet(const llvm::TargetMachine& backend);

  /// An internal function for these instructions, in a module that may have those of other processors too.
  llvm::Function* new_function(llvm::Module& module, llvm::FunctionType* type, const std::string& name) const;

  llvm::Triple triple;
  std::string cpu;
  std::string features;
  int vector_bytes = 16;
  Masks masks = Masks::None;
  HalfConversions half_conversions = HalfConversions::None;
  maths::Arithmetic arithmetic;
  /// Dot products that add to their sum: of ints on x86, of bytes on Arm, and of bfloat16 on x86.
  bool has_vnni = false;
  bool has_arm_dots = false;
  bool has_bfloat16_dots = false;
  bool prefetches = true;
  /// MinGW's is not: its sine of 1e22 has the wrong sign.
  bool has_accurate_c_library = true;
  /// Whether LLVM takes a vector of int64s to floats by way of doubles, and so rounds twice.
  bool converts_by_doubles = false;
};

}  // namespace rushlight::codegen
