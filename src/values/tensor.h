#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "values/routine.h"

// What Python's operations need of a tensor. `x + y` and `x[i]` go through the dispatcher, so `aten`
// supplies these, in the files named below. This header includes nothing of ATen.

namespace rushlight::runtime {

// --- protocol.cpp
/// Arithmetic and comparison with a tensor on either side. The other side is a tensor or a number.
Value tensor_binary(ir::Op op, const Value& left, const Value& right, bool inplace);
Value tensor_unary(ir::Op op, const at::Tensor& tensor);
Value tensor_abs(const at::Tensor& tensor);
bool tensor_truth(const at::Tensor& tensor);
int64_t tensor_rank(const at::Tensor& tensor);
int64_t tensor_length(const at::Tensor& tensor);
bool tensor_contains(const Value& tensor, const Value& item);
std::vector<Value> tensor_rows(const at::Tensor& tensor);
/// `tensor.item()`.
Value tensor_item(const at::Tensor& tensor);
/// The element that `int`, `float` and `complex` convert.
Value tensor_number(const at::Tensor& tensor);
/// `operator.index(tensor)`.
int64_t tensor_index(const at::Tensor& tensor);
/// Whether `format` takes the tensor for its one element.
bool tensor_formats_as_number(const at::Tensor& tensor);
/// `tensor.shape`.
Value tensor_shape(const at::Tensor& tensor);
/// The data attributes of tensors, devices and dtypes.
std::vector<Property> torch_properties();

// --- indexing.cpp
Value tensor_get_item(const at::Tensor& tensor, const Value& index);
void tensor_set_item(const at::Tensor& tensor, const Value& index, const Value& item);

// --- printing.cpp
std::string tensor_repr(const at::Tensor& tensor);

}  // namespace rushlight::runtime
