#include "values/grown_tensor.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/from_blob.h>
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
    : dtype(dtype), axis(axis), capacity(capacity), claimed_(sizes[axis]) {
  c10::DimVector most(sizes);
  most[axis] = capacity;
  memory_ = c10::GetCPUAllocator()->allocate(
      at::detail::computeStorageNbytesContiguous(most, c10::elementSize(dtype)));
}

void copy_lines(const LinesAt& from, const LinesAt& to, int64_t length, int64_t begin, int64_t end) {
  while (begin < end) {
    const int64_t offset = begin % length;
    const int64_t count = std::min(end - begin, length - offset);
    const auto start_in = [&](const LinesAt& lines) {
      return lines.data + (begin / length * lines.stride + offset) * c10::elementSize(lines.dtype);
    };
    if (from.dtype == to.dtype) {
      std::memcpy(start_in(to), start_in(from), count * c10::elementSize(to.dtype));
    } else {
      // Past the dispatcher, so that no mode sees it.
      at::Tensor converted = at::from_blob(start_in(to), {count}, to.dtype);
      at::native::copy_(converted, at::from_blob(start_in(from), {count}, from.dtype));
    }
    begin += count;
  }
}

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
  const Lines lines(tensor.sizes(), room.axis);
  const int64_t length = tensor.size(room.axis) * lines.slice;
  c10::DataPtr memory = c10::GetCPUAllocator()->allocate(tensor.nbytes());
  copy_lines({room.data(), room.dtype, room.capacity * lines.slice},
             {static_cast<char*>(memory.get()), tensor.scalar_type(), length}, length, 0, tensor.numel());
  tensor.storage().set_data_ptr_noswap(std::move(memory));
  tensor.storage().set_nbytes(tensor.nbytes());
  lodging->room = nullptr;
}

}  // namespace rushlight::runtime
