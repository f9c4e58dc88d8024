#include "values/grown_tensor.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>

#include <cstring>
#include <mutex>

namespace rushlight::runtime {
namespace {

struct Lodging final : c10::BackendMeta {
  explicit Lodging(RoomRef room) : room(std::move(room)) {}

  static Lodging* of(c10::TensorImpl& tensor) { return dynamic_cast<Lodging*>(tensor.get_backend_meta()); }
  /// Only a tensor that has been filled can have a view.
  c10::intrusive_ptr<c10::BackendMeta> clone(
      const c10::intrusive_ptr<c10::BackendMeta>& /*self*/) const override {
    return nullptr;
  }

  /// Several threads may read one tensor.
  std::mutex mutex;
  RoomRef room;
};

}  // namespace

Room::Room(c10::IntArrayRef sizes, c10::ScalarType dtype, int axis, int64_t capacity)
    : axis(axis), capacity(capacity), claimed_(sizes[axis]) {
  c10::DimVector most(sizes);
  most[axis] = capacity;
  memory_ = c10::GetCPUAllocator()->allocate(
      at::detail::computeStorageNbytesContiguous(most, c10::elementSize(dtype)));
}

Lines::Lines(c10::IntArrayRef sizes, c10::ScalarType dtype, int axis)
    : count(c10::multiply_integers(sizes.slice(0, axis))),
      slice_bytes(c10::multiply_integers(sizes.slice(axis + 1)) *
                  static_cast<int64_t>(c10::elementSize(dtype))) {}

Value make_grown(RoomRef room, c10::IntArrayRef sizes, c10::ScalarType dtype) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(c10::Storage::use_byte_size_t(), 0, c10::GetCPUAllocator(), /*resizable=*/true),
      c10::DispatchKeySet(c10::DispatchKey::CPU), c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  tensor.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<Lodging>(std::move(room)));
  return Value::of_grown_tensor(std::move(tensor));
}

RoomRef room_of(c10::TensorImpl& tensor) {
  Lodging* lodging = Lodging::of(tensor);
  if (lodging == nullptr) return nullptr;
  const std::scoped_lock lock(lodging->mutex);
  return lodging->room;
}

Value Value::of_grown_tensor(at::Tensor value) {
  Value grown = of_tensor(std::move(value));
  grown.was_grown_ = true;
  return grown;
}

void Value::fill_grown_tensor() const {
  const at::Tensor& tensor = as_unread_tensor();
  Lodging* lodging = Lodging::of(*tensor.unsafeGetTensorImpl());
  if (lodging == nullptr) return;
  const std::scoped_lock lock(lodging->mutex);
  if (lodging->room == nullptr) return;
  const Room& room = *lodging->room;
  const Lines lines(tensor.sizes(), tensor.scalar_type(), room.axis);
  const int64_t line_bytes = tensor.size(room.axis) * lines.slice_bytes;
  c10::DataPtr memory = c10::GetCPUAllocator()->allocate(tensor.nbytes());
  for (int64_t line = 0; line < lines.count; ++line) {
    std::memcpy(static_cast<char*>(memory.get()) + line * line_bytes,
                room.data() + line * room.capacity * lines.slice_bytes, line_bytes);
  }
  tensor.storage().set_data_ptr_noswap(std::move(memory));
  tensor.storage().set_nbytes(tensor.nbytes());
  lodging->room = nullptr;
}

}  // namespace rushlight::runtime
