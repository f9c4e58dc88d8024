#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "values/value.h"

// Picks an operator's overload as torch's Python binding would, without running it.
// This header includes nothing of ATen.

namespace rushlight::runtime {

/// All that the choice of an overload can see of an argument.
enum class Form : uint8_t {
  None,
  Bool,
  Int,
  Float,
  Complex,
  Str,
  Dtype,
  Device,
  Layout,
  MemoryFormat,
  Function,
  Tensor,
  /// A tensor with no dimensions that does not require grad, and so can stand for a number.
  NumberTensor,
  /// Such a tensor of an integer dtype.
  IndexTensor,
  // Tuples and lists, by their items.
  Empty,
  /// Ints, perhaps mixed with index tensors.
  Ints,
  Bools,
  /// Any other mix of numbers.
  Numbers,
  Tensors,
  IndexTensors,
  /// Tensors and Nones.
  OptionalTensors,
  Strs,
  OtherItems,
  Other,
};

Form form_of(const Value& value);

/// Where one argument of a schema comes from.
struct BoundArgument {
  std::string name;
  /// Positions among the call's arguments, counted after spreading. There are none for a default, and
  /// several where ints were passed one by one for a list, as in `x.view(1, 2)`.
  std::vector<int> positions;
  /// The schema wants a list, and `positions` are its items. One int for an `int[2]` counts as that.
  bool items = false;
  /// The argument when `positions` is empty. A list is a tuple, and a dtype or memory format has its kind.
  Value default_value;
};

struct BoundCall {
  /// "aten::add". It can differ from the node's, where Python's name is an alias for another operator.
  std::string name;
  /// "Tensor", or empty for the default overload. A number passed for a Tensor is a wrapped number.
  std::string overload;
  /// In the schema's order. `requires_grad` is last, for a call that passes it.
  std::vector<BoundArgument> arguments;
  /// False for the parts of torch's Python API that have no schema, such as `size` and `float`. Their
  /// arguments have the names that Python gives them, and the receiver is "self".
  bool dispatched = true;

  /// Null when there is no such argument.
  const BoundArgument* find(std::string_view argument) const;
};

/// How an operator node binds arguments of these forms, given after spreading. Empty if it cannot.
std::optional<BoundCall> bind_overload(const ir::Node& node, std::span<const Form> arguments);

/// The full schema of each of the dispatcher's overloads that an operator node might bind to.
std::vector<std::string> schemas_of(const ir::Node& node);

/// Empty when this torch has the overload that `schema` (from `schemas_of`) describes, and a call written
/// for it means the same. Otherwise a sentence on what is missing or different.
std::optional<std::string> schema_drift(std::string_view schema);

}  // namespace rushlight::runtime
