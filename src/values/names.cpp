#include "values/names.h"

#include <ATen/DeviceAccelerator.h>

#include "values/error.h"
#include "values/libraries.h"

namespace rushlight::runtime {
namespace {

using Names = std::vector<std::pair<Value, std::string>>;

Names list_names() {
  Names names = {
      {Value::of_layout(c10::kStrided), "strided"},
      {Value::of_layout(c10::kSparse), "sparse_coo"},
      {Value::of_layout(c10::kSparseCsr), "sparse_csr"},
      {Value::of_layout(c10::kSparseCsc), "sparse_csc"},
      {Value::of_layout(c10::kSparseBsr), "sparse_bsr"},
      {Value::of_layout(c10::kSparseBsc), "sparse_bsc"},
      {Value::of_layout(c10::kMkldnn), "_mkldnn"},
      {Value::of_layout(c10::kJagged), "jagged"},
      {Value::of_memory_format(c10::MemoryFormat::Contiguous), "contiguous_format"},
      {Value::of_memory_format(c10::MemoryFormat::Preserve), "preserve_format"},
      {Value::of_memory_format(c10::MemoryFormat::ChannelsLast), "channels_last"},
      {Value::of_memory_format(c10::MemoryFormat::ChannelsLast3d), "channels_last_3d"},
  };
  for (int number = 0; number < static_cast<int>(c10::ScalarType::Undefined); ++number) {
    const auto dtype = static_cast<c10::ScalarType>(number);
    names.emplace_back(Value::of_dtype(dtype), c10::getDtypeNames(dtype).first);
  }
  return names;
}

const Names& names() {
  static const Names all = list_names();
  return all;
}

}  // namespace

std::string torch_name(const Value& value) {
  if (value.is(Kind::Device)) return value.as_device().str();
  for (const auto& [named, name] : names()) {
    if (named.same_as(value)) return name;
  }
  raise("ValueError", "this " + std::string(ir::kind_name(value.kind())) + " has no name");
}

Value value_named(Kind kind, std::string_view name) {
  if (kind == Kind::Device) return Value::of_device(c10::Device(std::string(name)));
  for (const auto& [value, known] : names()) {
    if (value.kind() == kind && known == name) return value;
  }
  raise("ValueError", "torch has no " + std::string(ir::kind_name(kind)) + " named " + std::string(name));
}

c10::Device to_device(const Value& value) {
  if (value.is(Kind::Device)) return value.as_device();
  if (value.is(Kind::Str)) return {value.as_str()};
  if (!value.is(Kind::Int)) raise("TypeError", "a device must be a torch.device, a str or an int");
  if (value.as_int() < 0) raise("RuntimeError", "Device index must not be negative");
  return {at::getAccelerator(/*checked=*/true).value(), static_cast<c10::DeviceIndex>(value.as_int())};
}

c10::Device ready_device(const Value& value) {
  const c10::Device device = to_device(value);
  prepare_device(device.type());
  return device;
}

}  // namespace rushlight::runtime
