// The tensor methods and torch functions that torch's Python binding writes by hand.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ExpandUtils.h>
#include <ATen/ops/nonzero.h>
#include <ATen/ops/nonzero_numpy.h>

#include <algorithm>

#include "aten/convert.h"
#include "aten/handwritten.h"
#include "aten/signature.h"
#include "values/error.h"
#include "values/host.h"
#include "values/host_function.h"
#include "values/libraries.h"
#include "values/names.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

const Tensor& self(const Args& in) { return in[0].as_tensor(); }
const Tensor& unread_self(const Args& in) { return in[0].as_unread_tensor(); }

std::optional<c10::MemoryFormat> format_in(const Value& value) {
  return value.is(Kind::None) ? std::nullopt : std::optional(value.as_memory_format());
}

/// The last three arguments are `non_blocking`, `copy` and `memory_format`.
Value convert(const Args& in, std::optional<c10::Device> device, std::optional<c10::ScalarType> dtype) {
  const size_t last = in.size() - 1;
  return Value::of_tensor(self(in).to(dtype, std::nullopt, device, std::nullopt, in[last - 2].as_bool(),
                                      in[last - 1].as_bool(), format_in(in[last])));
}

template <c10::ScalarType kDtype>
Value cast(const Args& in) {
  return Value::of_tensor(self(in).to(kDtype, /*non_blocking=*/false, /*copy=*/false, format_in(in[1])));
}

template <c10::DeviceType kType>
Value move_to(const Args& in) {
  const c10::Device device = in[1].is(Kind::Int)
                                 ? c10::Device(kType, static_cast<c10::DeviceIndex>(in[1].as_int()))
                                 : device_in(in[1]).value_or(kType);
  if (device.type() != kType)
    raise("RuntimeError", "Invalid device, must be " + c10::Device(kType).str() + " device");
  prepare_device(kType);
  return Value::of_tensor(
      self(in).to(self(in).options().device(device), in[2].as_bool(), false, format_in(in[3])));
}

Value cpu(const Args& in) {
  return Value::of_tensor(self(in).to(self(in).options().device(at::kCPU), false, false, format_in(in[1])));
}

std::string legacy_type_name(c10::Device device, c10::ScalarType dtype) {
  return "torch." + (device.is_cpu() ? "" : c10::Device(device.type()).str() + ".") + c10::toString(dtype) +
         "Tensor";
}

Value type_from_name(const Args& in) {
  const std::string& name = in[1].as_str();
  for (const c10::Device device : {self(in).device(), c10::Device(at::kCPU), c10::Device(at::kCUDA)}) {
    for (int number = 0; number < static_cast<int>(c10::ScalarType::Undefined); ++number) {
      const auto dtype = static_cast<c10::ScalarType>(number);
      if (name != legacy_type_name(device, dtype)) continue;
      prepare_device(device.type());
      return Value::of_tensor(self(in).to(device, dtype, in[2].as_bool(), /*copy=*/false, format_in(in[3])));
    }
  }
  raise("ValueError", "invalid type: '" + name + "'");
}

Value list_of_elements(const Tensor& tensor, int64_t dim, const char* address) {
  if (dim == tensor.dim()) return load_element(address, tensor.scalar_type());
  std::vector<Value> rows;
  rows.reserve(tensor.size(dim));
  const int64_t step = tensor.numel() == 0 ? 0 : tensor.stride(dim) * tensor.element_size();
  for (int64_t row = 0; row < tensor.size(dim); ++row)
    rows.push_back(list_of_elements(tensor, dim + 1, address + row * step));
  return Value::of_list(std::move(rows));
}

Value tolist(const Args& in) {
  const Tensor tensor = self(in).detach().resolve_conj().resolve_neg().cpu();
  return list_of_elements(tensor, 0, static_cast<const char*>(tensor.const_data_ptr()));
}

Value nonzero(const Args& in) {
  if (!in[1].as_bool()) return Value::of_tensor(at::nonzero(self(in)));
  std::vector<Value> columns;
  for (Tensor& column : at::nonzero_numpy(self(in))) columns.push_back(Value::of_tensor(std::move(column)));
  return Value::of_tuple(std::move(columns));
}

Value require_grad(const Args& in) {
  set_requires_grad(self(in), in[1].as_bool());
  return in[0];
}

/// `apply_`, `map_` and `map2_`: stores `function(elements...)` into the first tensor, in row-major order.
class ElementMap {
 public:
  explicit ElementMap(const Args& in) : function_(in[in.size() - 1].as_function()) {
    const std::string name = in.size() == 2 ? "apply_" : in.size() == 3 ? "map_" : "map2_";
    for (size_t index = 0; index + 1 < in.size(); ++index) {
      const Tensor& tensor = in[index].as_tensor();
      if (tensor.requires_grad()) {
        raise("RuntimeError", "Can't call " + name + "() on Variable that requires grad. Use var.detach()." +
                                  name + "() instead.");
      }
      if (!tensor.options().type_equal(self(in).options())) {
        raise("TypeError", name + ": expected " + self(in).toString() + " but got " + tensor.toString());
      }
      if (!tensor.is_cpu() && !tensor.is_meta())
        raise("TypeError", name + " is only implemented on CPU tensors");
      tensors_.push_back(*at::expand_inplace(self(in), tensor, "map_"));
    }
  }

  void run() {
    if (tensors_[0].is_meta() || tensors_[0].numel() == 0) return;
    Addresses addresses{};
    for (size_t index = 0; index < tensors_.size(); ++index)
      addresses[index] = static_cast<char*>(tensors_[index].data_ptr());
    walk(0, addresses);
  }

 private:
  using Addresses = std::array<char*, 3>;

  void walk(int64_t dim, Addresses addresses) {
    if (dim == tensors_[0].dim()) return visit(addresses);
    for (int64_t row = 0; row < tensors_[0].size(dim); ++row) {
      walk(dim + 1, addresses);
      for (size_t index = 0; index < tensors_.size(); ++index) {
        addresses[index] += tensors_[index].stride(dim) * tensors_[index].element_size();
      }
    }
  }

  void visit(const Addresses& addresses) {
    const c10::ScalarType dtype = tensors_[0].scalar_type();
    std::array<Value, 3> elements;
    for (size_t index = 0; index < tensors_.size(); ++index)
      elements[index] = load_element(addresses[index], dtype);
    store_element(addresses[0], dtype, function_.call({elements.data(), tensors_.size()}));
    if (++visited_ % 4096 == 0) host().check_interrupt();
  }

  Function& function_;
  std::vector<Tensor> tensors_;
  int64_t visited_ = 0;
};

Value map_elements(const Args& in) {
  HostFunction* function = as_host_function(in[in.size() - 1]);
  if (function == nullptr || !function->map_elements({in.values.first(in.size() - 1)})) ElementMap(in).run();
  return in[0];
}

std::vector<Handwritten> tensor_methods() {
  constexpr ir::Effects kLooks = ir::kReads | ir::kRaises;
  const CallSummary an_int{.result = Kind::Int, .effects = kLooks};
  const CallSummary a_bool{.result = Kind::Bool, .effects = kLooks};
  const CallSummary ints{.result = Kind::Tuple, .element = Kind::Int, .effects = kLooks};
  const CallSummary a_tensor{.result = Kind::Tensor, .effects = ir::kComputes};
  const CallSummary changed{.result = Kind::Tensor};
  constexpr std::string_view kCast = "Tensor self, *, MemoryFormat memory_format=None";
  constexpr std::string_view kMove =
      "Tensor self, Device device=None, bool non_blocking=False, *, MemoryFormat memory_format=None";
  const auto dim = [](const Args& in) { return Value::of_int(unread_self(in).dim()); };
  const auto numel = [](const Args& in) { return Value::of_int(unread_self(in).numel()); };
  const auto shape = [](const Args& in) { return tensor_shape(unread_self(in)); };
  const auto strides = [](const Args& in) { return of_ints(self(in).strides()); };
  return {
      {"size", "Tensor self, int dim", an_int,
       [](const Args& in) { return Value::of_int(unread_self(in).size(to_index(in[1]))); }},
      {"size", "Tensor self, None dim=None", ints, shape},
      {"stride", "Tensor self, int dim", an_int,
       [](const Args& in) { return Value::of_int(self(in).stride(to_index(in[1]))); }},
      {"stride", "Tensor self, None dim=None", ints, strides},
      {"dim", "Tensor self", an_int, dim},
      {"ndimension", "Tensor self", an_int, dim},
      {"numel", "Tensor self", an_int, numel},
      {"nelement", "Tensor self", an_int, numel},
      {"element_size", "Tensor self", an_int,
       [](const Args& in) { return Value::of_int(self(in).element_size()); }},
      {"storage_offset", "Tensor self", an_int,
       [](const Args& in) { return Value::of_int(self(in).storage_offset()); }},
      {"get_device", "Tensor self", an_int,
       [](const Args& in) { return Value::of_int(self(in).get_device()); }},
      {"data_ptr", "Tensor self", an_int,
       [](const Args& in) { return Value::of_int(reinterpret_cast<int64_t>(self(in).data_ptr())); }},
      {"_is_view", "Tensor self", a_bool, [](const Args& in) { return Value::of_bool(self(in).is_view()); }},
      {"is_contiguous", "Tensor self, *, MemoryFormat memory_format=contiguous_format", a_bool,
       [](const Args& in) { return Value::of_bool(self(in).is_contiguous(in[1].as_memory_format())); }},
      {"contiguous", "Tensor self, *, MemoryFormat memory_format=contiguous_format", a_tensor,
       [](const Args& in) { return Value::of_tensor(self(in).contiguous(in[1].as_memory_format())); }},
      {"item",
       "Tensor self",
       {.result = ir::kNumber, .effects = kLooks},
       [](const Args& in) { return tensor_item(self(in)); }},
      {"tolist",
       "Tensor self",
       {.result = ir::kNumber | Kind::List, .element = ir::kNumber | Kind::List, .effects = ir::kComputes},
       tolist},
      {"to",
       "Tensor self, Device device=None, ScalarType dtype=None, bool non_blocking=False, bool copy=False, *, "
       "MemoryFormat memory_format=None",
       a_tensor, [](const Args& in) { return convert(in, device_in(in[1]), dtype_in(in[2])); }},
      {"to",
       "Tensor self, ScalarType dtype, bool non_blocking=False, bool copy=False, *, MemoryFormat "
       "memory_format=None",
       a_tensor, [](const Args& in) { return convert(in, std::nullopt, in[1].as_dtype()); }},
      {"to",
       "Tensor self, Tensor tensor, bool non_blocking=False, bool copy=False, *, MemoryFormat "
       "memory_format=None",
       a_tensor,
       [](const Args& in) {
         return convert(in, in[1].as_tensor().device(), in[1].as_tensor().scalar_type());
       }},
      {"type",
       "Tensor self, None dtype=None",
       {.result = Kind::Str, .effects = kLooks},
       [](const Args& in) {
         return Value::of_str(legacy_type_name(self(in).device(), self(in).scalar_type()));
       }},
      {"type", "Tensor self, ScalarType dtype, bool non_blocking=False, *, MemoryFormat memory_format=None",
       a_tensor,
       [](const Args& in) {
         return Value::of_tensor(self(in).to(in[1].as_dtype(), in[2].as_bool(), false, format_in(in[3])));
       }},
      {"type", "Tensor self, str dtype, bool non_blocking=False, *, MemoryFormat memory_format=None",
       a_tensor, type_from_name},
      {"float", kCast, a_tensor, cast<at::kFloat>},
      {"double", kCast, a_tensor, cast<at::kDouble>},
      {"half", kCast, a_tensor, cast<at::kHalf>},
      {"bfloat16", kCast, a_tensor, cast<at::kBFloat16>},
      {"cfloat", kCast, a_tensor, cast<at::kComplexFloat>},
      {"cdouble", kCast, a_tensor, cast<at::kComplexDouble>},
      {"long", kCast, a_tensor, cast<at::kLong>},
      {"int", kCast, a_tensor, cast<at::kInt>},
      {"short", kCast, a_tensor, cast<at::kShort>},
      {"char", kCast, a_tensor, cast<at::kChar>},
      {"byte", kCast, a_tensor, cast<at::kByte>},
      {"bool", kCast, a_tensor, cast<at::kBool>},
      {"cpu", kCast, a_tensor, cpu},
      {"cuda", kMove, a_tensor, move_to<at::kCUDA>},
      {"xpu", kMove, a_tensor, move_to<at::kXPU>},
      {"nonzero", "Tensor self", a_tensor,
       [](const Args& in) { return Value::of_tensor(at::nonzero(self(in))); }},
      {"nonzero",
       "Tensor self, *, bool as_tuple",
       {.result = Kind::Tensor | Kind::Tuple, .element = Kind::Tensor, .effects = ir::kComputes},
       nonzero},
      {"requires_grad_", "Tensor self, bool requires_grad=True", changed, require_grad},
      {"apply_", "Tensor self, Function callable", changed, map_elements},
      {"map_", "Tensor self, Tensor other, Function callable", changed, map_elements},
      {"map2_", "Tensor self, Tensor x, Tensor y, Function callable", changed, map_elements},
  };
}

Parameter parse_parameter(std::string_view text) {
  constexpr std::pair<std::string_view, Takes> kTypes[] = {
      {"Tensor", Takes::Tensor}, {"int", Takes::Int},
      {"int[]", Takes::Ints},    {"bool", Takes::Bool},
      {"str", Takes::Str},       {"ScalarType", Takes::Dtype},
      {"Device", Takes::Device}, {"MemoryFormat", Takes::MemoryFormat},
      {"Any", Takes::Anything},  {"Function", Takes::Function},
      {"None", Takes::Nothing},  {"Layout", Takes::Layout},
  };
  const size_t space = text.find(' ');
  const size_t equals = std::min(text.find('='), text.size());
  const auto* type =
      std::ranges::find(kTypes, text.substr(0, space), &std::pair<std::string_view, Takes>::first);
  Parameter parameter{.name = std::string(text.substr(space + 1, equals - space - 1)), .takes = type->second};
  if (equals == text.size()) return parameter;
  const std::string_view fallback = text.substr(equals + 1);
  parameter.allows_none = fallback == "None";
  parameter.default_value = parameter.allows_none            ? Value()
                            : parameter.takes == Takes::Bool ? Value::of_bool(fallback == "True")
                                                             : value_named(Kind::MemoryFormat, fallback);
  return parameter;
}

Signature signature_of(const Handwritten& entry) {
  Signature signature{.name = "aten::" + std::string(entry.name), .summary = entry.summary, .run = entry.run};
  signature.schema = signature.name + "(" + std::string(entry.parameters) + ")";
  bool positional = true;
  for (std::string_view rest = entry.parameters; !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(text.size() + 2, rest.size()));
    positional &= text != "*";
    if (positional) signature.positional.push_back(static_cast<int>(signature.parameters.size()));
    if (text != "*") signature.parameters.push_back(parse_parameter(text));
  }
  return signature;
}

}  // namespace

std::vector<Signature> handwritten_signatures(std::string_view name) {
  static const std::vector<Handwritten> entries = [] {
    std::vector<Handwritten> all = tensor_methods();
    std::ranges::copy(constructors(), std::back_inserter(all));
    return all;
  }();
  std::vector<Signature> signatures;
  for (const Handwritten& entry : entries) {
    if (name.starts_with("aten::") && name.substr(6) == entry.name) signatures.push_back(signature_of(entry));
  }
  return signatures;
}

}  // namespace rushlight::runtime
