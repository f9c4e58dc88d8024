#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "aten/builtins.h"
#include "aten/convert.h"
#include "values/error.h"
#include "values/python.h"

// What the built-in functions that take derivatives share. docs/derivatives.md specifies them.

namespace rushlight::runtime {

using Tensors = std::vector<at::Tensor>;

inline const at::Tensor& tensor_in(const Value& value) {
  if (!value.is(Kind::Tensor)) raise("TypeError", "expected a Tensor, but got " + type_name(value));
  return value.as_tensor();
}

inline const std::string& string_in(const Value& value) {
  if (!value.is(Kind::Str)) raise("TypeError", "expected a str, but got " + type_name(value));
  return value.as_str();
}

inline Function& function_in(const Value& value) {
  if (!value.is(Kind::Function)) raise("TypeError", "'" + type_name(value) + "' object is not callable");
  return value.as_function();
}

/// The items of a sequence, in which None is an undefined tensor.
inline Tensors tensors_in(const Value& sequence) {
  Tensors tensors;
  for (const Value& item : items_of(sequence))
    tensors.push_back(item.is(Kind::None) ? at::Tensor() : tensor_in(item));
  return tensors;
}

inline Value tuple_of(const Tensors& tensors) {
  std::vector<Value> items;
  for (const at::Tensor& tensor : tensors) items.push_back(Value::of_tensor(tensor));
  return Value::of_tuple(std::move(items));
}

inline void holds_optional_tensors(const CallShape& /*call*/, CallSummary& summary) {
  summary.element = Kind::Tensor | Kind::None;
}

}  // namespace rushlight::runtime
