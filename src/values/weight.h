#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <functional>
#include <mutex>

#include "values/value.h"

namespace rushlight::runtime {

/// A frozen tensor whose memory is given back while a packed copy stands in for it.
///
/// The tensor that has this on it is only a handle: its elements are read through `pin` or `readable`, which
/// bring them back if need be. They stay for as long as anything else holds their storage.
class Weight final : public c10::BackendMeta {
 public:
  /// Writes the elements to this address.
  using Refill = std::function<void(void*)>;

  explicit Weight(c10::Storage storage)
      : storage_(std::move(storage)), bytes_(storage_.nbytes()), own_(storage_.data()) {}

  /// Makes it a handle, if it is large and has its storage to itself. No other thread may have it yet.
  static void adopt(const at::Tensor& tensor);
  /// Null for any other tensor.
  static Weight* of(c10::TensorImpl& tensor) {
    c10::BackendMeta* meta = tensor.get_backend_meta();
    return meta != nullptr ? dynamic_cast<Weight*>(meta) : nullptr;
  }

  c10::Storage pin();
  /// Pins it for good.
  void keep();
  /// An ordinary tensor with the handle's elements. It is the same one for all who hold it at once.
  at::Tensor borrow(const at::Tensor& handle);

  /// From now on the memory may be given back.
  void set_refill(Refill refill);
  bool is_releasable() const {
    return is_releasable_.load(std::memory_order_relaxed) && storage_.use_count() == kOwners;
  }
  /// Does nothing unless it is releasable.
  void release();

  /// A view of the handle is no handle.
  c10::intrusive_ptr<c10::BackendMeta> clone(
      const c10::intrusive_ptr<c10::BackendMeta>& /*self*/) const override {
    return nullptr;
  }

 private:
  /// Of the storage: the handle, and this.
  static constexpr size_t kOwners = 2;

  void restore();

  std::mutex mutex_;
  const c10::Storage storage_;
  const size_t bytes_;
  /// Memory that someone else has put in its place, as for sharing with another process, is theirs.
  const void* own_;
  Refill refill_;
  /// It has its memory and a refill.
  std::atomic<bool> is_releasable_ = false;
  c10::Storage kept_;
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> borrowed_{
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>()};
};

/// The tensor itself, unless it is the handle of a Weight.
inline at::Tensor readable(const at::Tensor& tensor) {
  Weight* weight = Weight::of(*tensor.unsafeGetTensorImpl());
  return weight != nullptr ? weight->borrow(tensor) : tensor;
}

inline Value readable(const Value& value) {
  const bool is_handle =
      value.is(Kind::Tensor) && Weight::of(*value.as_unread_tensor().unsafeGetTensorImpl()) != nullptr;
  return is_handle ? Value::of_tensor(readable(value.as_tensor())) : value;
}

}  // namespace rushlight::runtime
