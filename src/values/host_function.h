#pragma once

#include <optional>
#include <string_view>

#include "values/args.h"

namespace rushlight::runtime {

/// A function value that stands for an object of the host's, which may have methods and attributes too.
struct HostFunction : Function {
  virtual Value call_with_keywords(const Args& arguments) = 0;
  /// Empty when there is none of that name.
  virtual std::optional<Value> attribute(std::string_view name) = 0;
  /// Does the whole of `apply_`, `map_` or `map2_`, for one, two or three tensors. False to be called for
  /// each element instead.
  virtual bool map_elements(const Args& tensors) = 0;
};

/// Null for any other value.
inline HostFunction* as_host_function(const Value& value) {
  return value.is(Kind::Function) ? dynamic_cast<HostFunction*>(&value.as_function()) : nullptr;
}

}  // namespace rushlight::runtime
