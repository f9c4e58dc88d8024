#pragma once

#include <optional>

#include "codegen/cpu/pointwise.h"

// Loads and stores of scalars and vectors, at any stride.

namespace rushlight::codegen {

struct Access {
  Element element;
  int lanes;
  llvm::Value* base;
  /// In elements. Each is a scalar, or has a value for each lane.
  llvm::Value* offset;
  llvm::Value* stride;
  /// The active lanes are the first so many, and at least one. Both are null for all. What the others load is
  /// not specified.
  llvm::Value* count;
  llvm::Value* mask;
};

llvm::Value* load(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access);
llvm::Value* store(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access,
                   llvm::Value* value);
llvm::Value* prefetch(llvm::IRBuilder<>& ir, Element element, llvm::Value* base, llvm::Value* offset);

llvm::Type* type_in_memory(llvm::LLVMContext& context, Element element, int lanes);
/// 0, 1, 2...
llvm::Value* lane_numbers(llvm::Type* element, int lanes);
std::optional<int64_t> constant_of(llvm::Value* value);

}  // namespace rushlight::codegen
