// What NumPy makes of its arguments, and the dtypes in which it computes.

#define AT_PER_OPERATOR_HEADERS
#include "aten/arrays.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "aten/builtins.h"
#include "aten/convert.h"
#include "values/error.h"
#include "values/python.h"
#include "values/recursion.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;
using c10::ScalarType;

enum class Category : uint8_t { Bool, Integer, Real, Complex };

Category category_of(ScalarType dtype) {
  if (c10::isComplexType(dtype)) return Category::Complex;
  if (c10::isFloatingType(dtype)) return Category::Real;
  return dtype == at::kBool ? Category::Bool : Category::Integer;
}

at::TensorOptions on_cpu(ScalarType dtype) { return at::TensorOptions(at::kCPU).dtype(dtype); }

ScalarType dtype_of_number(const Value& number) {
  if (number.is(ir::kIntegral)) return number.is(Kind::Bool) ? at::kBool : at::kLong;
  return number.is(Kind::Float) ? at::kDouble : at::kComplexDouble;
}

/// The narrowest that holds every value of the dtype, or nearly.
ScalarType least_float(ScalarType dtype) {
  if (category_of(dtype) >= Category::Real) return dtype;
  const size_t size = c10::elementSize(dtype);
  if (size == 1) return at::kHalf;
  return size == 2 ? at::kFloat : at::kDouble;
}

ScalarType promote(ScalarType a, ScalarType b) {
  if (a == b || b == at::kBool) return a;
  if (a == at::kBool) return b;
  if (std::max(category_of(a), category_of(b)) >= Category::Real)
    return c10::promoteTypes(least_float(a), least_float(b));
  if (c10::elementSize(a) < c10::elementSize(b) ||
      (c10::elementSize(a) == c10::elementSize(b) && c10::isSignedType(a)))
    std::swap(a, b);
  if (c10::isSignedType(a) || !c10::isSignedType(b)) return a;
  if (a == at::kUInt64) return at::kDouble;
  if (a == at::kUInt32) return at::kLong;
  return a == at::kByte ? at::kShort : at::kInt;
}

/// A number of Python's has a say only where it is of a higher category.
ScalarType promote_weakly(ScalarType dtype, ScalarType number) {
  if (category_of(number) <= category_of(dtype)) return dtype;
  return category_of(dtype) == Category::Real ? c10::promoteTypes(dtype, at::kComplexFloat) : number;
}

Tensor tensor_of_number(const Value& number, ScalarType dtype) {
  const Tensor exact = at::scalar_tensor(to_scalar(number), on_cpu(dtype_of_number(number)));
  if (category_of(dtype) != Category::Integer) return exact.to(dtype);
  const int64_t whole = number.is(ir::kIntegral) ? number.as_int() : truncate_to_int(to_double(number));
  Tensor tensor = exact.to(dtype);
  if (tensor.to(at::kLong).item<int64_t>() != whole)
    raise("OverflowError", "Python integer " + std::to_string(whole) + " out of bounds");
  return tensor;
}

const Tensor& viewable(const Tensor& tensor) {
  if (!tensor.is_cpu() || tensor.layout() != at::kStrided) {
    raise("TypeError", "can't convert " + tensor.device().str() +
                           " device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory "
                           "first, and Tensor.to_dense() if it is sparse.");
  }
  if (tensor.requires_grad() && c10::GradMode::is_enabled()) {
    raise("RuntimeError",
          "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.");
  }
  if (tensor.is_conj() || tensor.is_neg())
    raise("RuntimeError", "Can't call numpy() on Tensor that has conjugate or negative bit set.");
  const ScalarType dtype = tensor.scalar_type();
  const bool narrow = c10::isReducedFloatingType(dtype) && dtype != at::kHalf;
  if (narrow || dtype == at::kComplexHalf || c10::isQIntType(dtype))
    raise("TypeError", std::string("Got unsupported ScalarType ") + c10::toString(dtype));
  return tensor;
}

const Value& field(const Value& array, std::string_view name) {
  const Value* value = array.as_object().find(name);
  if (value == nullptr) raise_no_attribute(array, name);
  return *value;
}

Tensor tensor_in(const Value& value) {
  if (!value.is(Kind::Tensor)) raise("TypeError", "expected a tensor, but got " + type_name(value));
  return value.as_tensor();
}

Tensor stack_items(const std::vector<Value>& items, std::optional<ScalarType> dtype) {
  if (items.empty()) return at::empty({0}, on_cpu(dtype.value_or(at::kDouble)));
  const RecursionGuard guard;
  std::vector<Tensor> rows;
  ScalarType common = at::kBool;
  for (const Value& item : items) {
    rows.push_back(array_of(item, dtype));
    if (rows.back().sizes() != rows.front().sizes())
      raise("ValueError", "setting an array element with a sequence. The array has an inhomogeneous shape.");
    common = promote(common, rows.back().scalar_type());
  }
  for (Tensor& row : rows) row = row.to(common);
  return at::stack(rows);
}

/// `(data, dtype)`.
Value asarray(const Args& in) {
  return Value::of_tensor(
      array_of(in[0], in[1].is(Kind::Dtype) ? std::optional(in[1].as_dtype()) : std::nullopt));
}

/// `(rule, *operands)`. The rule is "same", "compare", "divide" or "float".
Value operands(const Args& in) {
  const std::string rule = to_str(in[0]);
  std::vector<Value> values = in.copy(1);
  std::optional<ScalarType> strong;
  ScalarType weak = at::kBool;
  for (Value& value : values) {
    if (value.is(ir::kNumber)) {
      weak = promote(weak, dtype_of_number(value));
    } else {
      value = Value::of_tensor(array_of(value));
      strong = promote(strong.value_or(at::kBool), value.as_tensor().scalar_type());
    }
  }
  ScalarType dtype = strong ? promote_weakly(*strong, weak) : weak;
  if (category_of(dtype) < Category::Real) {
    if (rule == "divide") dtype = at::kDouble;
    if (rule == "float") dtype = least_float(dtype);
    if (rule == "compare") dtype = at::kLong;
  }
  for (Value& value : values) value = Value::of_tensor(array_of(value, dtype));
  return Value::of_tuple(std::move(values));
}

void one_for_each_operand(const CallShape& call, CallSummary& summary) {
  summary.element = Kind::Tensor;
  summary.items.assign(call.arguments.size() - 1, Kind::Tensor);
}

void fields_of_array(const CallShape& /*call*/, CallSummary& summary) {
  summary.items = {Kind::Tensor, Kind::Tensor | Kind::None, Kind::Bool};
}

/// `(start, step, count)`. Here no product is fused with a sum, which would move a tie that is rounded later.
Value ramp(const Args& in) {
  const Tensor start = tensor_in(in[0]);
  const Tensor counts = at::arange(to_index(in[2]), on_cpu(at::kLong)).to(start.scalar_type());
  return Value::of_tensor(counts.mul(tensor_in(in[1])).add(start));
}

bool is_scalar(const Value& array) { return truth(field(array, "_scalar")) && array_of(array).dim() == 0; }

/// `value` with each array replaced, in its tuples and lists too.
Value replace_arrays(const Value& value, Value (*replace)(const Value&)) {
  if (!value.is(kSequence)) return is_array(value) ? replace(value) : value;
  const RecursionGuard guard;
  std::vector<Value> items = value.as_sequence().items;
  for (Value& item : items) item = replace_arrays(item, replace);
  const ClassRef& type = value.as_sequence().type;
  return value.is(Kind::List) ? Value::of_list(std::move(items), type)
                              : Value::of_tuple(std::move(items), type);
}

Value as_number(const Value& value) {
  return is_array(value) && is_scalar(value) ? of_scalar(array_of(value).item()) : value;
}

Value as_index(const Value& array) {
  if (is_scalar(array)) return as_number(array);
  const Tensor tensor = array_of(array);
  const bool mask = tensor.scalar_type() == at::kBool || tensor.scalar_type() == at::kByte;
  return Value::of_tensor(mask ? tensor : tensor.to(at::kLong));
}

/// Nested tuples of tensors with no dimensions, from which torch infers the array's dtype.
Value as_elements(const Value& array) {
  const Tensor tensor = array_of(array);
  if (tensor.dim() == 0) return Value::of_tensor(tensor);
  std::vector<Value> rows;
  for (Tensor& row : tensor.unbind(0)) rows.push_back(as_elements(Value::of_tensor(std::move(row))));
  return Value::of_tuple(std::move(rows));
}

/// What `torch.as_tensor` is given in place of data that may hold arrays.
Value for_torch(const Args& in) {
  if (!is_array(in[0])) return replace_arrays(in[0], as_elements);
  if (field(in[0], "_places").is(Kind::Tensor))
    throw Refusal("torch cannot take an array that was reversed; copy it first");
  return Value::of_tensor(is_scalar(in[0]) ? array_of(in[0]).clone() : array_of(in[0]));
}

}  // namespace

bool is_array(const Value& value) {
  return value.is(Kind::Object) && derives_from(class_of(value), "numpy.ndarray");
}

Tensor array_of(const Value& data, std::optional<ScalarType> dtype) {
  if (data.is(ir::kNumber)) return tensor_of_number(data, dtype.value_or(dtype_of_number(data)));
  if (data.is(kSequence)) return stack_items(data.as_sequence().items, dtype);
  Tensor tensor;
  if (data.is(Kind::Tensor)) {
    tensor = viewable(data.as_tensor()).detach();
  } else if (is_array(data)) {
    const Value& places = field(data, "_places");
    tensor = tensor_in(field(data, "_tensor"));
    if (places.is(Kind::Tensor)) tensor = tensor.take(places.as_tensor());
  } else {
    throw Refusal("compiled code has arrays of numbers only, and NumPy is given a " + type_name(data));
  }
  return tensor.to(dtype.value_or(tensor.scalar_type()));
}

std::vector<Routine> array_builtins() {
  // Some results are views of an argument, so these count as writes.
  return {
      {"numpy.asarray", 2, 2, Kind::Tensor, asarray, ir::kWrites},
      {"numpy.operands", 2, -1, Kind::Tuple, operands, ir::kWrites, "", one_for_each_operand},
      {"numpy.ramp", 3, 3, Kind::Tensor, ramp},
      {"numpy.getitem", 3, 3, Kind::Tuple, get_array_item, ir::kWrites, "", fields_of_array},
      {"numpy.setitem", 4, 4, Kind::None, set_array_item, ir::kWrites},
      {"numpy.for_torch", 1, 1, ir::Type::any(), for_torch, ir::kWrites},
      {"numpy.as_number", 1, 1, ir::Type::any(), [](const Args& in) { return as_number(in[0]); }},
      {"numpy.as_numbers", 1, 1, ir::Type::any(),
       [](const Args& in) { return replace_arrays(in[0], as_number); }},
      {"numpy.as_index", 1, 1, ir::Type::any(),
       [](const Args& in) { return replace_arrays(in[0], as_index); }},
  };
}

}  // namespace rushlight::runtime
