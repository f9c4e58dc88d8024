#include "values/weight.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <sys/mman.h>
#include <unistd.h>

namespace rushlight::runtime {
namespace {

constexpr size_t kSmallestWeight = 32 << 10;

/// `free` would keep the pages for later blocks.
void give_back_pages(void* memory, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, memory, bytes) != nullptr) madvise(memory, bytes / page * page, MADV_DONTNEED);
}

}  // namespace

void Weight::adopt(const at::Tensor& tensor) {
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (!tensor.is_cpu() || !tensor.has_storage() || tensor.layout() != at::kStrided ||
      impl.get_backend_meta() != nullptr ||
      (tensor.scalar_type() != at::kFloat && tensor.scalar_type() != at::kDouble))
    return;
  const c10::Storage& storage = tensor.storage();
  if (storage.use_count() == 1 && storage.nbytes() >= kSmallestWeight && storage.nbytes() == tensor.nbytes())
    impl.set_backend_meta(c10::make_intrusive<Weight>(storage));
}

void Weight::restore() {
  if (storage_.data() != nullptr) return;
  c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes_);
  refill_(memory.get());
  own_ = memory.get();
  storage_.set_data_ptr_noswap(std::move(memory));
  is_releasable_ = true;
}

c10::Storage Weight::pin() {
  const std::scoped_lock lock(mutex_);
  restore();
  return storage_;
}

void Weight::keep() {
  const std::scoped_lock lock(mutex_);
  restore();
  if (!kept_) kept_ = storage_;
}

at::Tensor Weight::borrow(const at::Tensor& handle) {
  std::unique_lock lock(mutex_);
  const auto last = borrowed_;
  // Reviving a tensor that Python has seen may take Python's lock.
  lock.unlock();
  if (auto held = last.lock()) return at::Tensor(std::move(held));
  lock.lock();
  restore();
  const c10::InferenceMode ordinary_tensors(false);
  // A dispatch mode, such as that of fake tensors, would make the alias its own way.
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  at::Tensor alias = handle.tensor_data();
  borrowed_ = alias.getIntrusivePtr();
  return alias;
}

void Weight::set_refill(Refill refill) {
  const std::scoped_lock lock(mutex_);
  refill_ = std::move(refill);
  is_releasable_ = storage_.data() != nullptr;
}

void Weight::release() {
  const std::scoped_lock lock(mutex_);
  if (storage_.data() != own_) is_releasable_ = false;
  if (!is_releasable()) return;
  const c10::DataPtr memory = storage_.set_data_ptr(c10::DataPtr(nullptr, c10::kCPU));
  // A part of a file has a context, which knows who else has its pages.
  if (memory.get() == memory.get_context()) give_back_pages(memory.get(), bytes_);
  is_releasable_ = false;
}

}  // namespace rushlight::runtime
