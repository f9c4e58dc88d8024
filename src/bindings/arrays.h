#pragma once

#include <optional>

#include "bindings/classes.h"

// NumPy's arrays and scalars, to and from the objects that src/frontend/state/numpy_arrays.h describes.

namespace rushlight::bindings {

/// It shares the array's memory. Empty unless the program takes `object` as an array.
std::optional<runtime::Value> array_value(py::handle object, ir::Type expected, const Classes& classes);
/// Null unless `value` stands for an array or a scalar.
py::object array_object(const runtime::Value& value);

}  // namespace rushlight::bindings
