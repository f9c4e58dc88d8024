#pragma once

#include "jit/inputs.h"

// What a region hands back to the interpreter.

namespace rushlight::runtime::jit {

/// How to make one value once the kernel has run. It names only earlier recipes.
struct Recipe {
  enum class Make : uint8_t {
    Constant,
    /// Input `index`.
    Input,
    /// From word `index`.
    Number,
    /// The kernel's output `index`.
    NewTensor,
    /// Of recipe `index`, with its offset, sizes and strides from `word` on.
    View,
    /// The same, where nothing else sees that new tensor, so that it can become the view itself.
    Restride,
    Sequence,
  };

  Make make = Make::Constant;
  Kind kind = Kind::None;
  int index = 0;
  int word = 0;
  int rank = 0;
  bool detached = false;
  Value constant;
  std::vector<int> items;
  ClassRef type;
};

struct Outputs {
  struct NewTensor {
    c10::ScalarType dtype;
    int rank;
  };
  std::vector<NewTensor> tensors;
  std::vector<Recipe> recipes;
  /// Pairs of a register or a slot, and a recipe.
  std::vector<std::pair<int, int>> registers;
  std::vector<std::pair<int, int>> slots;
  /// The recipes of the new tensors that require grad.
  std::vector<int> recorded;
};

/// The new tensors among these values and the stored slots that require grad, each once.
std::vector<primitives::TensorRef> recorded_tensors(
    const primitives::Tracer& tracer, const std::vector<std::pair<int, primitives::Operand>>& registers);

/// Ends the program with what hands over these registers, the stored slots and the written inputs.
Outputs write_outputs(primitives::Tracer& tracer, InputReader& reader,
                      const std::vector<std::pair<int, primitives::Operand>>& registers);

}  // namespace rushlight::runtime::jit
