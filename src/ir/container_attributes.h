#pragma once

#include <algorithm>

#include "ir/module.h"

namespace rushlight::ir {

/// The attribute of a list, dict or set that is the object with all its other attributes. A class lists it
/// among its fields if its instances bring theirs along from Python.
inline constexpr const char* kAttributesField = "__attributes__";

inline bool brings_attributes(const Class* type) {
  return type != nullptr && std::ranges::count(type->fields, kAttributesField) > 0;
}

}  // namespace rushlight::ir
