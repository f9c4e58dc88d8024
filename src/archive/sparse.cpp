#define AT_PER_OPERATOR_HEADERS
#include "archive/sparse.h"

#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>

#include <algorithm>

namespace rushlight::archive {
namespace {

bool by_rows(c10::Layout layout) { return layout == at::kSparseCsr || layout == at::kSparseBsr; }
bool by_columns(c10::Layout layout) { return layout == at::kSparseCsc || layout == at::kSparseBsc; }

}  // namespace

bool is_sparse(const at::Tensor& tensor) {
  const c10::Layout layout = tensor.layout();
  return (layout == at::kSparse || by_rows(layout) || by_columns(layout)) &&
         !tensor.key_set().has(c10::DispatchKey::Python);
}

std::vector<at::Tensor> parts_of_sparse(const at::Tensor& tensor) {
  const at::Tensor data = tensor.detach();
  if (by_rows(data.layout())) return {data.crow_indices(), data.col_indices(), data.values()};
  if (by_columns(data.layout())) return {data.ccol_indices(), data.row_indices(), data.values()};
  return {data._indices(), data._values()};
}

at::Tensor sparse_from_parts(c10::Layout layout, const std::vector<at::Tensor>& parts, c10::IntArrayRef sizes,
                             bool coalesced) {
  TORCH_CHECK(parts.size() == (layout == at::kSparse ? 2U : 3U), "it has the wrong number of parts");
  TORCH_CHECK(
      std::ranges::all_of(parts, [](const at::Tensor& part) { return part.layout() == at::kStrided; }),
      "one of its parts is sparse");
  const at::TensorOptions options = parts.back().options().layout(layout);
  const bool has_data = !parts[0].is_meta();
  if (layout == at::kSparse) {
    if (has_data) at::_validate_sparse_coo_tensor_args(parts[0], parts[1], sizes, coalesced);
    return at::_sparse_coo_tensor_unsafe(parts[0], parts[1], sizes, options, coalesced);
  }
  if (has_data) at::_validate_sparse_compressed_tensor_args(parts[0], parts[1], parts[2], sizes, layout);
  return at::_sparse_compressed_tensor_unsafe(parts[0], parts[1], parts[2], sizes, options);
}

}  // namespace rushlight::archive
