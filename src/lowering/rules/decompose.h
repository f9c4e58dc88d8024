#pragma once

#include "lowering/tracing/tracer.h"

// Operators in terms of primitives. Each rule takes only the calls whose meaning it knows, and throws
// Unsupported for the rest, erroneous ones included: the interpreter then does what eager does.

namespace rushlight::lowering {

/// A call as Python spelled it. A list's items are in `items`.
struct Spelling {
  std::string_view name;
  std::vector<Operand> arguments;
  /// The names of the last arguments.
  std::vector<std::string> keywords;
  bool method = false;
  /// It stands for an operator of Python's, so a number may come first.
  bool is_syntax = false;
};

/// `name` is without "aten::".
Operand decompose(Tracer& tracer, Spelling spelling);
bool has_decomposition(std::string_view name);
/// What fusing it saves, in operators that compute elements.
int work_of(std::string_view name);

/// `tensor[index]` and `tensor[index] = value`.
Operand get_item(Tracer& tracer, const TensorRef& tensor, const Operand& index);
/// With `combine` Add, what tensors index is added to.
void set_item(Tracer& tracer, const TensorRef& tensor, const Operand& index, const Operand& value,
              Prim combine = Prim::Update);
/// `tensor.name`, for a data attribute.
Operand get_attribute(Tracer& tracer, const TensorRef& tensor, std::string_view name);
/// `torch.finfo(dtype)`
Operand finfo_of(Builder& b, const Operand& dtype);
/// `tensor.item()`
Operand item_of(Tracer& tracer, const TensorRef& tensor);

}  // namespace rushlight::lowering
