#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/packing.h"
#include "lowering/signature.h"
#include "primitives/program.h"

// A module as a standalone library will run it, for any target. There is no interpreter to fall back on, so
// each method is lowered whole, once for each case that its signature leaves open: a *variant*. A call tries
// them in turn. A kernel has no effect unless it succeeds, so trying one is harmless. The runtime sees to it
// that the host's callables are not called again: see runtime/callables.h.

namespace rushlight::aot {

using ir::Kind;
using primitives::Element;
using primitives::Word;

/// A bool, an int, a float, a callable, or a row-major tensor. Sizes that vary have names, and may have
/// bounds.
struct Argument {
  std::string name;
  lowering::ValueForm form;
};

/// The memory of a frozen tensor, from its first element to its last. Its strides are in the programs.
struct Weight {
  std::string name;
  std::string_view bytes;
};

/// A piece of the state: a number, or a row-major tensor whose sizes may change between calls.
struct Variable {
  std::string name;
  Kind kind = Kind::Int;
  Element element = Element::Int64;
  /// What it begins as. A tensor's `bytes` are empty if it has no elements, or no value yet.
  Word number = 0;
  std::vector<int64_t> sizes;
  std::string_view bytes;
};

/// What goes in one of a kernel's words. A tensor's address does, and its sizes in the words after that. No
/// program reads the words of strides, or those of a weight's sizes.
struct Binding {
  enum class From : uint8_t {
    Argument,
    Weight,
    Variable,
    /// The address of the state's random number generator: 632 int64s. The first 624 are the words of
    /// MT19937, and the next is the place of the next word to use. Seeding sets that to 624, and the rest to
    /// 0.
    Generator,
    /// An int, at least 2: how far something may grow, such as a list. See Site::Means::OutOfRoom.
    Capacity,
  };

  From from = From::Argument;
  int index = 0;
  int word = 0;
  /// The kernel writes this tensor in place.
  bool written = false;
  /// The program reads this weight as it lies once it is so packed.
  std::optional<kernel::Packing> packing;
};

/// A value that is there once a kernel has succeeded.
struct Made {
  /// None, Bool, Int, Float or Tensor.
  Kind kind = Kind::None;
  Element element = Element::Int64;
  int rank = 0;
  /// The word that has a number, or the first of those that have a tensor's sizes.
  int word = 0;
  /// The kernel's output that has a tensor's elements, or -1 if it surely has none. It is row-major in the
  /// sizes that were allocated, which may each be greater than the tensor's.
  int output = -1;
  /// For documentation: each size as an expression in the arguments' sizes, or empty if there is none.
  std::vector<std::string> sizes;
};

/// How the values that a method returns are nested.
struct Nesting {
  /// A list whose length depends on the data is the next of the results: a tensor with a row for each item.
  enum class Rows : uint8_t { No, Tensors, Numbers };

  /// Tuple, List, Dict, or Str for a constant. Anything else stands for the next of the results.
  Kind kind = Kind::None;
  Rows rows = Rows::No;
  /// Its key in the dict or the object around it.
  std::string key;
  std::string text;
  std::vector<Nesting> items;
};

/// Where a kernel may fail.
struct Site {
  enum class Means : uint8_t {
    /// The call ends with the kernel's status, and this message.
    Error,
    /// The data have gone a way that another variant is for. If none is left, it is an Error.
    OtherPath,
    /// The call is to be made again with twice this `capacity`. If that is bounded, it is an Error.
    OutOfRoom,
  };

  Means means = Means::Error;
  int capacity = 0;
  /// The user's line, the operator and the cause.
  std::string message;
};

struct Variant {
  /// It is tried only if each of these variables, which are ints, has this value.
  std::vector<std::pair<int, Word>> conditions;
  std::vector<Binding> bindings;
  /// Its guards may still turn a call away, with Status::Mismatch.
  std::shared_ptr<primitives::Program> program;
  /// From site 1 on.
  std::vector<Site> sites;
  /// It does nothing but fail, so it has no results.
  bool only_fails = false;
  /// It is for unusual calls, so code for the target's first processor will do.
  bool is_rare = false;

  std::vector<Made> results;
  Nesting nesting;
  /// The variables that get new values.
  std::vector<std::pair<int, Made>> stores;
};

struct Method {
  std::string name;
  std::vector<Argument> arguments;
  std::vector<Variant> variants;
};

struct Plan {
  std::vector<Weight> weights;
  std::vector<Variable> variables;
  std::vector<Method> methods;
  int capacity_count = 0;
  /// What the user has bounded every capacity by.
  std::optional<int64_t> capacity;
  /// Calls inside the signature that will end in an error where eager gives an answer.
  std::vector<std::string> warnings;
};

}  // namespace rushlight::aot
