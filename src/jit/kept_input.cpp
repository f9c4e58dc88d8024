#include "jit/kept_input.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_foreach_copy.h>
#include <c10/core/CPUAllocator.h>

#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "aten/hidden_writes.h"

namespace rushlight::runtime::jit {
namespace {

using at::Tensor;
using Keeping = History::Keeping;

/// The same memory and version, with no history and with sizes and strides of its own.
Tensor alias_of(const Tensor& tensor) { return tensor.tensor_data(); }

/// Without what an expansion repeats.
Tensor distinct(const Tensor& tensor) {
  Tensor part = tensor.variable_data();
  for (int64_t d = 0; d < part.dim(); ++d) {
    if (part.stride(d) == 0) part = part.narrow(d, 0, 1);
  }
  return part;
}

/// Strides in the same order, in which each gap is one element wide. The same views and reshapes then copy.
c10::DimVector compact_strides(const Tensor& tensor) {
  c10::DimVector strides(tensor.strides());
  c10::DimVector order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t d) { return std::pair(tensor.stride(d), d); });
  int64_t old_reach = 1;
  int64_t reach = 1;
  for (const int64_t d : order) {
    if (tensor.size(d) == 1 || tensor.stride(d) == 0) continue;
    strides[d] = tensor.stride(d) == old_reach ? reach : reach + 1;
    old_reach = tensor.stride(d) * tensor.size(d);
    reach = strides[d] * tensor.size(d);
  }
  return strides;
}

Tensor copy_of(const Tensor& tensor) {
  static constexpr c10::DispatchKeySet kCpu(c10::DispatchKey::CPU);
  Tensor copy =
      tensor.is_cpu()
          ? Tensor(at::detail::empty_strided_generic(tensor.sizes(), compact_strides(tensor),
                                                     c10::GetCPUAllocator(), kCpu, tensor.scalar_type()))
          : tensor.new_empty_strided(tensor.sizes(), compact_strides(tensor));
  if (tensor.is_cpu() && tensor.is_non_overlapping_and_dense()) {
    std::memcpy(copy.mutable_data_ptr(), tensor.const_data_ptr(), tensor.nbytes());
  } else {
    distinct(copy).copy_(distinct(tensor));
  }
  return copy;
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.is_alias_of(b) && a.dtype() == b.dtype() && a.storage_offset() == b.storage_offset() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

}  // namespace

Tensor Copier::copy_of(const Tensor& tensor) {
  if (tensor.is_cpu() || tensor.is_complex() || !tensor.is_non_overlapping_and_dense())
    return jit::copy_of(tensor);
  Tensor copy = tensor.new_empty_strided(tensor.sizes(), tensor.strides());
  // As integers, which keeps the bits of NaNs.
  static constexpr std::array kIntegers = {at::kChar, at::kShort, at::kInt, at::kLong};
  const c10::ScalarType bits = kIntegers[std::countr_zero(tensor.itemsize())];
  batches_[bits].copies.push_back(copy.variable_data().view(bits));
  batches_[bits].originals.push_back(tensor.variable_data().view(bits));
  return copy;
}

void Copier::finish() {
  for (const auto& [bits, batch] : batches_) at::_foreach_copy_(batch.copies, batch.originals);
  batches_.clear();
}

KeptInput::KeptInput(const Value& value, Keeping keeping, bool is_private, Copier& copier) : value_(value) {
  if (!value.is(Kind::Tensor) || keeping == Keeping::AsItIs) return;
  const Tensor& tensor = value.as_tensor();
  is_copy_ = !is_private && (keeping == Keeping::Copied || keeping == Keeping::Compared);
  if (!is_copy_ && tensor.is_inference()) return;
  const Tensor kept = is_copy_ ? copier.copy_of(tensor) : alias_of(tensor);
  if (tensor.requires_grad()) kept.set_requires_grad(true);
  value_ = Value::of_tensor(kept);
  if (is_private || (keeping != Keeping::Watched && keeping != Keeping::Compared)) return;
  original_ = tensor;
  memory_ = is_copy_ ? alias_of(tensor) : kept;
  version_ = tensor._version();
  if (is_unchecked()) hidden_writes_ = hidden_write_count(memory_);
}

bool KeptInput::has_changed() const {
  if (!original_.defined()) return false;
  if (original_._version() != version_) return true;
  if (!is_copy_) return false;
  TORCH_CHECK(memory_.storage().nbytes() >=
                  at::detail::computeStorageNbytes(memory_.sizes(), memory_.strides(), memory_.itemsize(),
                                                   memory_.storage_offset()),
              "the memory of a tensor that the backward pass needs has been freed");
  if (!is_same_view(original_, memory_)) return true;
  if (is_unchecked()) return hidden_write_count(memory_) != hidden_writes_;
  const auto [now, before] = now_and_before();
  return std::memcmp(now.const_data_ptr(), before.const_data_ptr(), now.nbytes()) != 0;
}

std::pair<Tensor, Tensor> KeptInput::now_and_before() const {
  if (memory_.is_non_overlapping_and_dense()) return {memory_, value_.as_tensor()};
  return {distinct(memory_).contiguous(), distinct(value_.as_tensor()).contiguous()};
}

Tensor KeptInput::stand_in(bool has_changed) const {
  const Tensor& kept = value_.as_tensor();
  const Tensor made = has_changed ? copy_of(kept) : alias_of(memory_.defined() ? memory_ : kept);
  return kept.requires_grad() ? made.set_requires_grad(true) : made;
}

void KeptInput::repeat_change(const Tensor& stand_in) const {
  distinct(stand_in).copy_(distinct(memory_));
  if (original_._version() != version_) {
    stand_in.unsafeGetTensorImpl()->bump_version();
  } else if (!is_same_view(original_, memory_)) {
    stand_in.set_data(original_.variable_data());
  }
}

}  // namespace rushlight::runtime::jit
