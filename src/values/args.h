#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "values/value.h"

namespace rushlight::runtime {

/// The borrowed arguments of a call. The last ones are named by `keywords`.
struct Args {
  std::span<const Value* const> values;
  std::span<const std::string> keywords;

  size_t size() const { return values.size(); }
  size_t positional() const { return values.size() - keywords.size(); }
  const Value& operator[](size_t index) const { return *values[index]; }

  /// Null when absent.
  const Value* keyword(std::string_view name) const {
    for (size_t index = 0; index < keywords.size(); ++index) {
      if (keywords[index] == name) return values[positional() + index];
    }
    return nullptr;
  }
  /// An optional argument, passed at `index` or by `name`. Null when absent.
  const Value* find(size_t index, std::string_view name = {}) const {
    return index < positional() ? values[index] : keyword(name);
  }
  /// The same, but null for None too.
  const Value* given(size_t index, std::string_view name = {}) const {
    const Value* value = find(index, name);
    return value != nullptr && value->is(Kind::None) ? nullptr : value;
  }
  /// Copies of the positional arguments from `first` on.
  std::vector<Value> copy(size_t first = 0) const {
    std::vector<Value> copies;
    copies.reserve(positional() - first);
    for (size_t index = first; index < positional(); ++index) copies.push_back(*values[index]);
    return copies;
  }
};

}  // namespace rushlight::runtime
