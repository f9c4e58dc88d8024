#include "archive/tensors.h"

#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>

#include <unordered_map>

#include "aten/generators.h"

namespace rushlight::archive {
namespace {

using runtime::Kind;
using runtime::Value;

class Mapper {
 public:
  explicit Mapper(const std::function<at::Tensor(const at::Tensor&)>& convert) : convert_(convert) {}

  Value map(const Value& value) {
    if (const auto found = copies_.find(value.identity()); found != copies_.end()) return found->second;
    switch (value.kind()) {
      case Kind::Tensor:
        return remember(value, Value::of_tensor(convert_(value.as_tensor())));
      case Kind::Tuple:
      case Kind::List:
        return sequence(value);
      case Kind::Dict:
      case Kind::Set:
        return dict(value);
      case Kind::Object:
        return object(value);
      default:
        return value;
    }
  }

 private:
  /// A container is remembered before it is filled, since it may hold itself.
  Value remember(const Value& original, Value copy) { return copies_[original.identity()] = std::move(copy); }

  Value sequence(const Value& value) {
    const runtime::Sequence& from = value.as_sequence();
    Value copy = remember(value, value.kind() == Kind::Tuple ? Value::of_tuple(from.items, from.type)
                                                             : Value::of_list(from.items, from.type));
    copy.as_sequence().max_length = from.max_length;
    for (Value& item : copy.as_sequence().items) item = map(item);
    copy.as_sequence().attributes = map(from.attributes);
    return copy;
  }

  Value dict(const Value& value) {
    const auto made = c10::make_intrusive<runtime::Dict>();
    made->type = value.as_dict().type;
    Value copy = remember(value, value.kind() == Kind::Dict ? Value::of_dict(made) : Value::of_set(made));
    for (const auto& [key, item] : value.as_dict().items()) made->set(map(key), map(item));
    made->attributes = map(value.as_dict().attributes);
    return copy;
  }

  Value object(const Value& value) {
    if (runtime::generator_in(value) != nullptr) return remember(value, runtime::copy_of_generator(value));
    const runtime::Object& from = value.as_object();
    if (from.type->form == ir::Class::Form::Handle || from.type->form == ir::Class::Form::Enum) return value;
    const auto made = c10::make_intrusive<runtime::Object>();
    made->type = from.type;
    Value copy = remember(value, Value::of_object(made));
    for (const auto& [name, field] : from.fields) made->fields.emplace_back(name, map(field));
    return copy;
  }

  const std::function<at::Tensor(const at::Tensor&)>& convert_;
  std::unordered_map<const void*, Value> copies_;
};

}  // namespace

at::Tensor view_of(c10::Storage storage, c10::ScalarType dtype, c10::IntArrayRef sizes,
                   c10::IntArrayRef strides, int64_t offset) {
  at::Tensor tensor = at::empty({0}, at::TensorOptions(dtype).device(storage.device()));
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

at::Tensor bytes_of(const c10::Storage& storage) {
  return view_of(storage, at::kByte, {static_cast<int64_t>(storage.nbytes())}, {1}, 0);
}

bool is_plain(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && tensor.has_storage() && !tensor.is_quantized() &&
         !tensor.is_nested() && !tensor._is_zerotensor() && !tensor.key_set().has(c10::DispatchKey::Python);
}

std::vector<Value> map_tensors(std::span<const Value> values,
                               const std::function<at::Tensor(const at::Tensor&)>& convert) {
  Mapper mapper(convert);
  std::vector<Value> copies;
  copies.reserve(values.size());
  for (const Value& value : values) copies.push_back(mapper.map(value));
  return copies;
}

std::vector<Value> deep_copy(std::span<const Value> values, std::optional<c10::Device> device) {
  const c10::InferenceMode ordinary_tensors(false);
  std::unordered_map<const c10::StorageImpl*, c10::Storage> storages;
  return map_tensors(values, [&](const at::Tensor& tensor) {
    const auto copy_of = [&](const at::Tensor& from) {
      return from.to(from.options().device(device.value_or(tensor.device())), false, true);
    };
    at::Tensor copy;
    if (is_plain(tensor)) {
      c10::Storage& storage = storages[tensor.storage().unsafeGetStorageImpl()];
      if (!storage) storage = copy_of(bytes_of(tensor.storage())).storage();
      copy =
          view_of(storage, tensor.scalar_type(), tensor.sizes(), tensor.strides(), tensor.storage_offset());
      copy._set_conj(tensor.is_conj());
      copy._set_neg(tensor.is_neg());
    } else {
      copy = copy_of(tensor.detach());
    }
    if (tensor.requires_grad() && tensor.is_leaf()) copy.set_requires_grad(true);
    return copy;
  });
}

}  // namespace rushlight::archive
