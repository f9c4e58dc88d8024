#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>

namespace rushlight::npy {

/// Reads versions 1 to 3, in either order of axes and of bytes. Throws std::runtime_error.
at::Tensor parse(std::string_view file);

bool has_dtype(c10::ScalarType dtype);

/// The file for a tensor whose dtype NumPy has.
std::string serialize(const at::Tensor& tensor);

}  // namespace rushlight::npy
