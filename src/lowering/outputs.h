#pragma once

#include "lowering/inputs.h"

// What a region hands back to its caller.

namespace rushlight::lowering {

inline constexpr const char* kHandsOnVariable = "it hands on a tensor that a derivative is taken by";

/// How to make one value once the kernel has run. It names only earlier recipes.
struct Recipe {
  enum class Make : uint8_t {
    /// `kind` and `text`, as in ir::Literal.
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
    /// Of `items`. Those of a dict are its keys and values in turn.
    Sequence,
  };

  Make make = Make::Constant;
  Kind kind = Kind::None;
  int index = 0;
  int word = 0;
  int rank = 0;
  bool detached = false;
  std::string text;
  std::vector<int> items;
  ir::ClassRef type;
};

struct Outputs {
  struct NewTensor {
    Element element;
    int rank;
    /// Its place among `appends`, or -1.
    int append = -1;
  };
  /// A new tensor that begins with the elements of an input, and has room along the same axis as that.
  struct Append {
    int input;
    /// The caller gives the size that it has room for in this word. That is at least `length`.
    int room_word;
    const Node* length;
  };
  std::vector<NewTensor> tensors;
  std::vector<Append> appends;
  std::vector<Recipe> recipes;
  /// The recipe of each value that is handed on.
  std::vector<int> results;
  /// Pairs of a slot and a recipe.
  std::vector<std::pair<int, int>> slots;
  /// Pairs of the recipes of a dict that is given, and of one with the entries that it is to have.
  std::vector<std::pair<int, int>> dicts;
  /// The recipes of the new tensors that require grad.
  std::vector<int> recorded;
  /// Those of the tensors that only the backward pass gets.
  std::vector<int> saved;
};

/// The new tensors among these values, the stored slots and the changed dicts that require grad, each once.
std::vector<TensorRef> recorded_tensors(const Tracer& tracer, std::span<const Operand> results);

/// Ends the program with what writes the inputs that have changed.
void commit_inputs(Tracer& tracer, const std::vector<Input>& inputs);

/// Ends the program with what hands over these values, the stored slots and the written inputs.
Outputs write_outputs(Tracer& tracer, const std::vector<Input>& inputs, std::span<const Operand> results);

}  // namespace rushlight::lowering
