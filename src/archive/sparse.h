#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

// A sparse tensor as the strided ones that it is made of.

namespace rushlight::archive {

/// Whether it has one of the five sparse layouts, and is of no subclass.
bool is_sparse(const at::Tensor& tensor);

/// Its indices, the compressed ones first, and then its values.
std::vector<at::Tensor> parts_of_sparse(const at::Tensor& tensor);

/// Throws a c10::Error unless the parts fit each other and every index is in range.
at::Tensor sparse_from_parts(c10::Layout layout, const std::vector<at::Tensor>& parts, c10::IntArrayRef sizes,
                             bool coalesced);

}  // namespace rushlight::archive
