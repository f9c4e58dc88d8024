#pragma once

#include <optional>

#include "frontend/values/knowledge.h"
#include "ir/graph.h"

namespace rushlight::frontend {

// What can be said of a value from the value alone.

/// Python's class for a kind. Null for Object and Unbound.
Val type_for(Kind kind);
/// The kind whose values are instances of `type`: Tuple for a named tuple, Object for a plain class.
Kind kind_for(const Val& type);
/// Null unless the value has one possible class.
Val class_of(const Val& value);
/// Whether instances of a class have behaviour that is written in Python or kept by the frontend.
bool is_custom(const Val& type);

bool is_tensor(const Val& value);
/// A list, dict, set or deque, or an instance of a subclass.
bool is_container(const Val& value);
/// The kinds of a staged value, or else the kind that the value would have at run time.
ir::Type kinds_of(const Val& value);
std::optional<ir::Literal> literal_of(const Val& value);

/// False for null, for Parameter and Buffer, and for the tensors of a lazy module.
bool is_tensor_subclass(const Val& type);
/// The package's module for subclasses of Tensor.
Val subclass_helpers();

/// Whether it is `numpy.ndarray`. NumPy is not imported for this.
bool is_array_class(const Val& type);

/// Whether a variable or a record's entry with this value has none on some path.
bool may_be_absent(const Val& value);

/// The nearest class of a container or tuple that is written in C.
Val builtin_class(const Val& container);

}  // namespace rushlight::frontend
