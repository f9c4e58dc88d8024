#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include <unordered_map>
#include <vector>

#include "values/value.h"

namespace rushlight::api {

/// Converts a host's arguments, and afterwards repeats on its lists and dicts what the program did to them.
class Arguments {
 public:
  /// A list or dict that is passed twice is one value.
  runtime::Value convert(const c10::IValue& argument, ir::Type expected);
  /// The same, and a dict becomes the record that the parameter was compiled for.
  runtime::Value convert(const c10::IValue& argument, const ir::Module& module, const ir::Method& method,
                         const ir::Parameter& parameter);

  /// Makes the call and converts its result. It writes back whether or not the call throws.
  c10::IValue finish(c10::function_ref<runtime::Value()> call) const;

 private:
  struct Pair {
    c10::IValue host;
    runtime::Value value;
    std::vector<runtime::Value> content;
  };

  runtime::Value pair_up(const c10::IValue& host, runtime::Value value);
  /// Raises TypeError where a typed list or dict cannot hold what the program put in it.
  void write_back() const;

  std::vector<Pair> pairs_;
  std::unordered_map<const void*, size_t> by_host_;
};

}  // namespace rushlight::api
