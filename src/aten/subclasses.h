#pragma once

#include "values/value.h"

// An instance of a subclass of Tensor is an object at run time. See
// python/rushlight/_common/tensor_subclasses.py.

namespace rushlight::runtime {

/// The field that has a plain tensor of its elements or, for a wrapper, a tuple that describes it.
inline constexpr std::string_view kBodyField = "_rushlight_body";

/// What stands for such an instance where its class is not at hand. Null for any other value.
inline const Value* own_tensor_of(const Value& value) {
  const Value* body = value.is(Kind::Object) ? value.as_object().find(kBodyField) : nullptr;
  return body != nullptr && body->is(Kind::Tensor) ? body : nullptr;
}

}  // namespace rushlight::runtime
