#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "values/args.h"

// NumPy's arrays at run time. src/frontend/state/numpy_arrays.h describes the objects that stand for them.

namespace rushlight::runtime {

bool is_array(const Value& value);
/// `numpy.asarray` of an array, a tensor, a number or nested sequences of them. It may share their memory.
at::Tensor array_of(const Value& data, std::optional<c10::ScalarType> dtype = {});

/// `(tensor, places, parts)`. Gives the fields of `array[parts]`.
Value get_array_item(const Args& in);
/// `(tensor, places, parts, value)`.
Value set_array_item(const Args& in);

}  // namespace rushlight::runtime
