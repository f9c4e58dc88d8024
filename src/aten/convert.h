#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "values/value.h"

// Between values and ATen's own types.

namespace rushlight::runtime {

/// A number, or a tensor of one element.
c10::Scalar to_scalar(const Value& value);
Value of_scalar(const c10::Scalar& scalar);
/// A tuple or list of ints.
std::vector<int64_t> to_ints(const Value& sequence);
Value of_ints(c10::IntArrayRef ints, ClassRef type = nullptr);

/// What `torch.tensor` makes of a number, a tensor, or nested tuples and lists of them. It has no history.
at::Tensor tensor_from_data(const Value& data, std::optional<c10::ScalarType> dtype,
                            std::optional<c10::Device> device);

/// One element in memory, as the Python number that stands for it.
Value load_element(const void* address, c10::ScalarType dtype);
void store_element(void* address, c10::ScalarType dtype, const Value& number);

/// `tensor.requires_grad_(wanted)`.
void set_requires_grad(const at::Tensor& tensor, bool wanted);

}  // namespace rushlight::runtime
