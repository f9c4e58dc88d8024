#define AT_PER_OPERATOR_HEADERS
#include "aten/convert.h"

#include <ATen/Dispatch_v2.h>
#include <ATen/ops/empty.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/Load.h>
#include <c10/util/TypeCast.h>

#include "aten/levels.h"
#include "aten/overloads.h"
#include "aten/signature.h"
#include "values/error.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

constexpr size_t kMostDimensions = 128;

#define FOR_DTYPE(dtype, ...)                                                                            \
  AT_DISPATCH_V2(dtype, "element", AT_WRAP(__VA_ARGS__), AT_EXPAND(AT_ALL_TYPES_AND_COMPLEX), at::kBool, \
                 at::kHalf, at::kBFloat16, at::kComplexHalf, AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES),     \
                 AT_EXPAND(AT_FLOAT8_TYPES))

bool has_rows(const Value& data) {
  return data.is(kSequence) || (data.is(Kind::Tensor) && data.as_tensor().dim() > 0);
}

std::vector<int64_t> sizes_of(Value data) {
  std::vector<int64_t> sizes;
  while (data.is(kSequence)) {
    sizes.push_back(length(data));
    if (sizes.size() > kMostDimensions) raise("ValueError", "too many dimensions '" + type_name(data) + "'");
    if (sizes.back() == 0) break;
    data = Value(data.as_sequence().items[0]);
  }
  if (data.is(Kind::Str)) raise(sizes.empty() ? "TypeError" : "ValueError", "too many dimensions 'str'");
  return sizes;
}

c10::ScalarType infer_dtype(const Value& data, size_t depth) {
  if (data.is(Kind::Bool)) return at::kBool;
  if (data.is(Kind::Int) || acts_as_value(data)) return at::kLong;
  if (data.is(Kind::Float)) return c10::get_default_dtype_as_scalartype();
  if (data.is(Kind::Complex)) return c10::toComplexType(c10::get_default_dtype_as_scalartype());
  if (data.is(Kind::Tensor)) return data.as_tensor().scalar_type();
  if (data.is(Kind::Str)) raise("TypeError", "new(): invalid data type 'str'");
  if (!data.is(kSequence)) raise("RuntimeError", "Could not infer dtype of " + type_name(data));
  if (depth > kMostDimensions) raise("TypeError", "new(): self-referential lists are incompatible");
  std::optional<c10::ScalarType> dtype;
  for (const Value& item : data.as_sequence().items) {
    const c10::ScalarType own = infer_dtype(item, depth + 1);
    dtype = dtype ? c10::promoteTypes(*dtype, own) : own;
  }
  return dtype.value_or(c10::get_default_dtype_as_scalartype());
}

void store_data(const Value& data, const at::Tensor& tensor, int64_t dim, char*& next) {
  if (dim == tensor.dim()) {
    store_element(next, tensor.scalar_type(), data);
    next += tensor.element_size();
    return;
  }
  if (!has_rows(data)) raise("TypeError", "not a sequence");
  if (length(data) != tensor.size(dim)) {
    raise("ValueError", c10::str("expected sequence of length ", tensor.size(dim), " at dim ", dim, " (got ",
                                 length(data), ")"));
  }
  for (const Value& item : items_of(data)) store_data(item, tensor, dim + 1, next);
}

template <class Element>
Element to_element(const Value& number, const char* name) {
  if constexpr (std::is_same_v<Element, bool>) {
    return number.is(ir::kNumber) ? truth(number) : to_index(number) != 0;
  } else if constexpr (std::is_integral_v<Element>) {
    return number.is(Kind::Float) ? c10::checked_convert<Element>(number.as_float(), name)
                                  : c10::checked_convert<Element>(to_index(number), name);
  } else if constexpr (c10::is_complex<Element>::value) {
    return c10::convert<Element>(to_scalar(number).toComplexDouble());
  } else {
    return c10::convert<Element>(to_double(number));
  }
}

Form form_of_set(Forms present) {
  constexpr Forms kTensors = forms(Form::Tensor, Form::NumberTensor, Form::IndexTensor);
  constexpr std::pair<Forms, Form> kNarrowestFirst[] = {
      {0, Form::Empty},
      {forms(Form::IndexTensor), Form::IndexTensors},
      {kTensors, Form::Tensors},
      {kTensors | forms(Form::None), Form::OptionalTensors},
      {forms(Form::Int, Form::IndexTensor), Form::Ints},
      {forms(Form::Bool), Form::Bools},
      {forms(Form::Str), Form::Strs},
      {forms(Form::Bool, Form::Int, Form::Float, Form::Complex, Form::NumberTensor, Form::IndexTensor),
       Form::Numbers},
  };
  for (const auto& [allowed, form] : kNarrowestFirst) {
    if ((present & ~allowed) == 0) return form;
  }
  return Form::OtherItems;
}

Form form_of_leaf(const Value& value) {
  if (value.is(Kind::Tensor)) {
    const at::Tensor& tensor = value.as_tensor();
    if (tensor.dim() != 0 || tensor.requires_grad()) return Form::Tensor;
    return c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/false) ? Form::IndexTensor
                                                                            : Form::NumberTensor;
  }
  static_assert(static_cast<int>(Form::Str) == static_cast<int>(Kind::Str));
  if (value.kind() <= Kind::Str) return static_cast<Form>(value.kind());
  switch (value.kind()) {
    case Kind::Dtype:
      return Form::Dtype;
    case Kind::Device:
      return Form::Device;
    case Kind::Layout:
      return Form::Layout;
    case Kind::MemoryFormat:
      return Form::MemoryFormat;
    case Kind::Function:
      return Form::Function;
    default:
      return Form::Other;
  }
}

}  // namespace

Form form_of(const Value& value) {
  if (!value.is(kSequence)) return form_of_leaf(value);
  if (is_deque(value)) return Form::Other;
  Forms present = 0;
  for (const Value& item : value.as_sequence().items) present |= forms(form_of_leaf(item));
  return form_of_set(present);
}

c10::Scalar to_scalar(const Value& value) {
  if (value.is(Kind::Int)) return value.as_int();
  if (value.is(Kind::Bool)) return value.as_bool();
  if (value.is(Kind::Tensor)) return value.as_tensor().item();
  if (value.is(Kind::Complex)) return c10::complex<double>(value.as_complex());
  return to_double(value);
}

Value of_scalar(const c10::Scalar& scalar) {
  if (scalar.isFloatingPoint()) return Value::of_float(scalar.toDouble());
  if (scalar.isBoolean()) return Value::of_bool(scalar.toBool());
  if (scalar.isComplex())
    return Value::of_complex(static_cast<std::complex<double>>(scalar.toComplexDouble()));
  if (scalar.type() == at::kUInt64) raise_int_overflow();
  return Value::of_int(scalar.toLong());
}

std::vector<int64_t> to_ints(const Value& sequence) {
  std::vector<int64_t> ints;
  ints.reserve(sequence.as_sequence().items.size());
  for (const Value& item : sequence.as_sequence().items) ints.push_back(to_index(item));
  return ints;
}

Value of_ints(c10::IntArrayRef ints, ClassRef type) {
  std::vector<Value> items;
  items.reserve(ints.size());
  for (const int64_t item : ints) items.push_back(Value::of_int(item));
  return Value::of_tuple(std::move(items), std::move(type));
}

at::Tensor tensor_from_data(const Value& data, std::optional<c10::ScalarType> dtype,
                            std::optional<c10::Device> device) {
  if (data.is(Kind::Tensor)) {
    const at::Tensor& source = data.as_tensor();
    return source.detach().to(device.value_or(source.device()), dtype.value_or(source.scalar_type()),
                              /*non_blocking=*/false, /*copy=*/true);
  }
  const std::vector<int64_t> sizes = sizes_of(data);
  const at::Tensor tensor = [&] {
    // A dispatch mode might give a tensor with no memory to fill.
    const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
    return at::empty(sizes, at::dtype(dtype ? *dtype : infer_dtype(data, 0)));
  }();
  auto* next = static_cast<char*>(tensor.mutable_data_ptr());
  if (tensor.numel() > 0) store_data(data, tensor, 0, next);
  return device && !device->is_cpu() ? tensor.to(*device) : tensor;
}

Value load_element(const void* address, c10::ScalarType dtype) {
  return FOR_DTYPE(dtype, [&] { return of_scalar(c10::load<scalar_t>(address)); });
}

void store_element(void* address, c10::ScalarType dtype, const Value& value) {
  const Value number = value.is(Kind::Tensor) ? tensor_number(value.as_tensor())
                       : acts_as_value(value) ? value_of_member(value)
                                              : value;
  FOR_DTYPE(dtype,
            [&] { *static_cast<scalar_t*>(address) = to_element<scalar_t>(number, c10::toString(dtype)); });
}

void set_requires_grad(const at::Tensor& tensor, bool wanted) {
  if (!wanted && !tensor.is_leaf())
    raise("RuntimeError", "you can only change requires_grad flags of leaf variables.");
  if (wanted && !tensor.is_floating_point() && !tensor.is_complex()) {
    raise("RuntimeError", "only Tensors of floating point and complex dtype can require gradients");
  }
  (in_rows() ? physical(tensor).first : tensor).set_requires_grad(wanted);
}

}  // namespace rushlight::runtime
