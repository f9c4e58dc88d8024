#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>

#include <set>

#include "device.h"

namespace emulation {

using at::Tensor;
using c10::DispatchKey;

inline c10::Device with_index(c10::Device device) {
  TORCH_CHECK(device.index() < kDevices, "invalid device ordinal");
  return device.has_index() ? device : c10::Device(device.type(), current_device());
}

inline bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

inline Tensor view_on(c10::Storage storage, const Tensor& like) {
  const DispatchKey key = storage.device().is_cpu() ? DispatchKey::CPU : DispatchKey::PrivateUse1;
  Tensor view =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), like.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  view._set_conj(like.is_conj());
  view._set_neg(like.is_neg());
  return view;
}

inline void map_tensors(c10::IValue& value, const std::function<Tensor(const Tensor&)>& convert) {
  if (value.isTensor() && value.toTensor().defined()) value = convert(value.toTensor());
  if (!value.isList()) return;
  const c10::impl::GenericList list = value.toList().copy();
  for (size_t index = 0; index < list.size(); ++index) {
    c10::IValue item = list.get(index);
    map_tensors(item, convert);
    list.set(index, item);
  }
  value = list;
}

/// One call of a CPU kernel on aliases of the device's tensors.
class Call {
 public:
  void lend(const c10::Argument& argument, c10::IValue& value, bool is_copy) {
    if (value.isDevice()) {
      device_ = with_index(value.toDevice());
      value = c10::Device(c10::kCPU);
    }
    const bool indices = argument.type()->isSubtypeOf(*c10::ListType::ofOptionalTensors());
    map_tensors(value, [&](const Tensor& tensor) {
      if (tensor.is_cpu() &&
          (is_copy || (tensor.dim() == 0 && !is_written(argument)) || (indices && !value.isTensorList())))
        return tensor;
      if (!device_) device_ = tensor.device();
      TORCH_CHECK(is_copy || tensor.device() == *device_,
                  "Expected all tensors to be on the same device, but found ", *device_, " and ",
                  tensor.device());
      return tensor.is_cpu() ? tensor : alias_of(tensor);
    });
  }

  /// The kernel may have resized what it was given.
  void take_back() {
    for (const auto& [host, device] : storages_) {
      if (host.data() == flip(device.data())) continue;
      device.set_data_ptr_noswap(copy_to(device.device(), host));
      host.set_data_ptr_noswap({flip(device.data()), c10::kCPU});
      device.set_nbytes(host.nbytes());
    }
    for (const auto& [alias, tensor] : tensors_) {
      if (alias.sizes() != tensor.sizes() || alias.strides() != tensor.strides())
        tensor.unsafeGetTensorImpl()->set_sizes_and_strides(alias.sizes(), alias.strides(),
                                                            alias.storage_offset());
    }
  }

  Tensor adopt(const Tensor& result) {
    // Forward mode makes zeros that have no memory.
    if (result._is_zerotensor())
      return adopt(Tensor(at::detail::empty_cpu(result.sizes(), result.scalar_type())).zero_());
    for (const auto& [alias, tensor] : tensors_) {
      if (alias.is_same(result)) return tensor;
    }
    for (const auto& [host, device] : storages_) {
      if (host.is_alias_of(result.storage())) return view_on(device, result);
    }
    const c10::Storage& host = result.storage();
    storages_.emplace_back(
        host, c10::Storage({}, host.nbytes(), copy_to(device_.value(), host), &allocator(), true));
    return view_on(storages_.back().second, result);
  }

  /// Those that the call works on: two for a copy between them.
  std::set<int> devices() const {
    std::set<int> found;
    if (device_ && !device_->is_cpu()) found.insert(device_->index());
    for (const auto& [alias, tensor] : tensors_) found.insert(tensor.device().index());
    return found;
  }

  /// For each tensor of the device that it was given, the device and the host's addresses.
  std::vector<std::pair<int, Range>> memory() const {
    std::vector<std::pair<int, Range>> found;
    for (const auto& [alias, tensor] : tensors_) {
      if (alias.numel() == 0 || alias.storage().data() == nullptr) continue;
      const auto begin = reinterpret_cast<uintptr_t>(alias.const_data_ptr());
      const size_t bytes = at::detail::computeStorageNbytes(alias.sizes(), alias.strides(), alias.itemsize());
      found.push_back({tensor.device().index(), {begin, begin + bytes}});
    }
    return found;
  }

 private:
  static c10::DataPtr copy_to(c10::Device device, const c10::Storage& host) {
    c10::DataPtr memory = allocate_on(device, host.nbytes());
    if (host.nbytes() > 0) std::memcpy(flip(memory.get()), host.data(), host.nbytes());
    return memory;
  }

  Tensor alias_of(const Tensor& tensor) {
    for (const auto& [alias, original] : tensors_) {
      if (original.is_same(tensor)) return alias;
    }
    const c10::Storage& storage = tensor.storage();
    auto found =
        std::ranges::find_if(storages_, [&](const auto& pair) { return pair.second.is_alias_of(storage); });
    if (found == storages_.end()) {
      const c10::Storage host({}, storage.nbytes(), {flip(storage.data()), c10::kCPU}, c10::GetCPUAllocator(),
                              true);
      found = storages_.emplace(storages_.end(), host, storage);
    }
    return tensors_.emplace_back(view_on(found->first, tensor), tensor).first;
  }

  std::optional<c10::Device> device_;
  /// Each on the CPU, then on the device.
  std::vector<std::pair<c10::Storage, c10::Storage>> storages_;
  std::vector<std::pair<Tensor, Tensor>> tensors_;
};

}  // namespace emulation
