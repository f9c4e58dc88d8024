// Torch's own DLPack converter is not used: its header includes all of ATen, and it checks little.

#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <memory>

#include "api/c/handles.h"
#include "values/libraries.h"

namespace {

using rushlight::c::guarded;
using rushlight::c::required;

struct Dtype {
  c10::ScalarType type;
  DLDataTypeCode code;
};

constexpr Dtype kDtypes[] = {{at::kBool, kDLBool},
                             {at::kByte, kDLUInt},
                             {at::kUInt16, kDLUInt},
                             {at::kUInt32, kDLUInt},
                             {at::kUInt64, kDLUInt},
                             {at::kChar, kDLInt},
                             {at::kShort, kDLInt},
                             {at::kInt, kDLInt},
                             {at::kLong, kDLInt},
                             {at::kHalf, kDLFloat},
                             {at::kFloat, kDLFloat},
                             {at::kDouble, kDLFloat},
                             {at::kBFloat16, kDLBfloat},
                             {at::kComplexFloat, kDLComplex},
                             {at::kComplexDouble, kDLComplex}};

uint8_t bits_of(c10::ScalarType type) { return static_cast<uint8_t>(8 * c10::elementSize(type)); }

c10::ScalarType dtype_of(DLDataType dtype) {
  for (const auto& [type, code] : kDtypes) {
    if (code == dtype.code && bits_of(type) == dtype.bits && dtype.lanes == 1) return type;
  }
  throw std::invalid_argument(c10::str("no dtype has DLPack's code ", +dtype.code, ", ", +dtype.bits,
                                       " bits and ", dtype.lanes, " lanes"));
}

c10::Device device_of(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return c10::kCPU;
  if (device.device_type != kDLCUDA || !std::in_range<c10::DeviceIndex>(device.device_id))
    throw std::invalid_argument(c10::str("DLPack's device ", static_cast<int>(device.device_type), ":",
                                         device.device_id, " is not supported"));
  rushlight::runtime::load_backend(c10::kCUDA);
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(device.device_id)};
}

/// A tensor on the array's own memory. `release` runs when nothing uses that any more.
at::Tensor view(const DLTensor& array, const std::function<void(void*)>& release = [](void*) {}) {
  if (array.ndim < 0) throw std::invalid_argument("the array's 'ndim' is negative");
  const c10::IntArrayRef sizes =
      array.ndim > 0 ? c10::IntArrayRef(required(array.shape, "shape"), array.ndim) : c10::IntArrayRef();
  const c10::IntArrayRef strides =
      array.strides != nullptr ? c10::IntArrayRef(array.strides, array.ndim) : c10::IntArrayRef();
  const auto negative = [](int64_t number) { return number < 0; };
  if (std::ranges::any_of(sizes, negative) || std::ranges::any_of(strides, negative))
    throw std::invalid_argument("the array has a negative size or stride");
  const c10::ScalarType dtype = dtype_of(array.dtype);
  const c10::Device device = device_of(array.device);
  const bool empty = std::ranges::count(sizes, 0) > 0;
  char* data = empty ? nullptr : static_cast<char*>(required(array.data, "data")) + array.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % c10::elementSize(c10::toRealValueType(dtype)) != 0)
    throw std::invalid_argument("the array's data is not aligned for its dtype");
  at::TensorMaker maker = at::for_blob(data, sizes);
  if (!strides.empty()) maker.strides(strides);
  return maker.deleter(release).options(at::dtype(dtype).device(device)).target_device(device).make_tensor();
}

const at::Tensor& tensor_in(const rushlight_value* value) {
  rushlight::c::expect(value, [](const c10::IValue& held) { return held.isTensor(); }, "a tensor");
  return value->held.toTensor();
}

/// It owns the shape and strides, since a later call may change the tensor's own.
struct Export {
  at::Tensor tensor;
  std::vector<int64_t> sizes = tensor.sizes().vec();
  std::vector<int64_t> strides = tensor.strides().vec();
  DLManagedTensorVersioned array{};
};

}  // namespace

rushlight_error* rushlight_tensor(const DLTensor* source, rushlight_value** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    *tensor = new rushlight_value{view(*required(source, "source")).clone()};
  });
}

rushlight_error* rushlight_copy_to(const rushlight_value* tensor, const DLTensor* destination) {
  return guarded([&] {
    const at::Tensor& from = tensor_in(tensor);
    const at::Tensor to = view(*required(destination, "destination"));
    if (to.sizes() != from.sizes() || to.scalar_type() != from.scalar_type()) {
      throw std::invalid_argument(c10::str("cannot copy a tensor of ", from.scalar_type(), " ", from.sizes(),
                                           " to an array of ", to.scalar_type(), " ", to.sizes()));
    }
    to.copy_(from.detach());
  });
}

rushlight_error* rushlight_from_dlpack(DLManagedTensorVersioned* source, rushlight_value** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    if (required(source, "source")->version.major != DLPACK_MAJOR_VERSION)
      throw std::invalid_argument(c10::str("DLPack version ", source->version.major, " is not supported"));
    // The deleter is armed last, since after a failure the array is still the caller's.
    const auto taken = std::make_shared<bool>(false);
    const at::Tensor shared = view(source->dl_tensor, [source, taken](void*) {
      if (*taken && source->deleter != nullptr) source->deleter(source);
    });
    const bool read_only = (source->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    *tensor = new rushlight_value{read_only ? shared.clone() : shared};
    *taken = true;
  });
}

rushlight_error* rushlight_to_dlpack(const rushlight_value* tensor, DLManagedTensorVersioned** array) {
  return guarded([&] {
    required(array, "array");
    const at::Tensor dense = tensor_in(tensor).detach().to_dense().resolve_conj().resolve_neg();
    const Dtype* dtype = std::ranges::find(kDtypes, dense.scalar_type(), &Dtype::type);
    if (dtype == std::end(kDtypes) || !(dense.is_cpu() || dense.is_cuda()))
      throw std::invalid_argument(
          c10::str("cannot export a tensor of ", dense.scalar_type(), " on ", dense.device()));
    auto made = std::make_unique<Export>(dense);
    made->array = {
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = made.get(),
        .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Export*>(self->manager_ctx); },
        .dl_tensor = {
            .data = dense.data_ptr(),
            .device = dense.is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, dense.device().index()},
            .ndim = static_cast<int32_t>(dense.dim()),
            .dtype = {static_cast<uint8_t>(dtype->code), bits_of(dtype->type), 1},
            .shape = made->sizes.data(),
            .strides = made->strides.data()}};
    *array = &made.release()->array;
  });
}

rushlight_error* rushlight_require_gradient(rushlight_value* tensor) {
  return guarded([&] {
    tensor->held = tensor_in(tensor).detach().requires_grad_();
    tensor->wants_gradient = true;
  });
}

rushlight_error* rushlight_gradient(const rushlight_value* output, const rushlight_value* input,
                                    rushlight_value** gradient) {
  return guarded([&] {
    required(gradient, "gradient");
    const at::Tensor& result = tensor_in(output);
    // The graph is kept for other outputs and inputs, and goes when the values are freed.
    *gradient = new rushlight_value{torch::autograd::grad({result}, {tensor_in(input)},
                                                          {at::ones_like(result)}, /*retain_graph=*/true)[0]};
  });
}
