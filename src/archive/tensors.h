#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>

#include "values/value.h"

// Tensors as views of storages, which is how files and copies keep tied weights tied.

namespace rushlight::archive {

/// A tensor on `storage`. The caller has checked that it fits.
at::Tensor view_of(c10::Storage storage, c10::ScalarType dtype, c10::IntArrayRef sizes,
                   c10::IntArrayRef strides, int64_t offset);

/// A whole storage as one dimension of bytes.
at::Tensor bytes_of(const c10::Storage& storage);

/// Whether the tensor is fully described by a storage, sizes and strides.
bool is_plain(const at::Tensor& tensor);

/// Copies of `values` with each tensor replaced by `convert(tensor)`. What was shared stays shared.
std::vector<runtime::Value> map_tensors(std::span<const runtime::Value> values,
                                        const std::function<at::Tensor(const at::Tensor&)>& convert);

/// Copies that share no memory with `values`, and share among themselves as those do.
std::vector<runtime::Value> deep_copy(std::span<const runtime::Value> values,
                                      std::optional<c10::Device> device = std::nullopt);

}  // namespace rushlight::archive
