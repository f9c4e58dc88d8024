#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "values/args.h"
#include "values/call_summary.h"
#include "values/names.h"

// What the tables of the functions that torch's Python binding writes by hand are made of.

namespace rushlight::runtime {

/// One way to call such a function.
struct Handwritten {
  std::string_view name;
  /// In the notation of schemas. The defaults are None, True, False and contiguous_format.
  std::string_view parameters;
  CallSummary summary;
  /// Takes one argument for each parameter.
  Value (*run)(const Args&);
};

/// Those that make a tensor from data.
std::vector<Handwritten> constructors();

inline std::optional<c10::ScalarType> dtype_in(const Value& value) {
  return value.is(Kind::None) ? std::nullopt : std::optional(value.as_dtype());
}

inline std::optional<c10::Device> device_in(const Value& value) {
  return value.is(Kind::None) ? std::nullopt : std::optional(ready_device(value));
}

}  // namespace rushlight::runtime
