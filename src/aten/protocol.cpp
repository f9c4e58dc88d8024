// A tensor's special methods and data attributes, after torch/_tensor.py and python_variable.cpp.

#include <ATen/core/Tensor.h>

#include <array>
#include <utility>

#include "aten/convert.h"
#include "aten/hidden_writes.h"
#include "aten/operator_call.h"
#include "operators/syntax.h"
#include "values/error.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;
using ir::Op;

/// The calls that one row of operators/syntax.h names.
struct Calls {
  explicit Calls(const operators::Syntax& syntax)
      : plain(qualified(syntax.name)),
        in_place(qualified(syntax.in_place)),
        reflected(qualified(syntax.reflected)) {}

  static std::string qualified(std::string_view name) { return "aten::" + std::string(name); }

  OperatorCall plain;
  OperatorCall in_place;
  OperatorCall reflected;
};

Calls& calls_behind(Op op) {
  static auto table = []<size_t... kPlaces>(std::index_sequence<kPlaces...>) {
    return std::array{Calls(operators::kSyntax[kPlaces])...};
  }(std::make_index_sequence<std::size(operators::kSyntax)>());
  return table[operators::place_of_syntax(op)];
}

Value call(OperatorCall& callee, const Value& first, const Value& second) {
  const Value* values[] = {&first, &second};
  return callee(Args{values});
}

template <auto kMethod>
Value flag(const Value& tensor) {
  return Value::of_bool((tensor.as_unread_tensor().*kMethod)());
}

template <auto kMethod>
Value number(const Value& tensor) {
  return Value::of_int(static_cast<int64_t>((tensor.as_unread_tensor().*kMethod)()));
}

template <auto kMethod>
Value view(const Value& tensor) {
  return Value::of_tensor((tensor.as_tensor().*kMethod)());
}

Value data_of(const Value& tensor) {
  note_hidden_write(tensor.as_tensor());
  return view<&Tensor::variable_data>(tensor);
}

const Tensor& assigned_tensor(const Value& value) {
  if (!value.is(Kind::Tensor)) raise("TypeError", "expected a tensor, but got " + type_name(value));
  return value.as_tensor();
}

void set_grad(const Value& receiver, const Value& value) {
  const Tensor& tensor = receiver.as_tensor();
  if (value.is(Kind::None | Kind::Unbound)) return tensor.mutable_grad().reset();
  const Tensor& grad = assigned_tensor(value);
  if (grad.is_same(tensor)) raise("RuntimeError", "can't assign Variable as its own grad");
  if (grad.dtype() != tensor.dtype() || grad.device() != tensor.device() || grad.sizes() != tensor.sizes()) {
    raise("RuntimeError", "a gradient must have the dtype, device and size of its tensor");
  }
  tensor.mutable_grad() = grad;
}

void assign_requires_grad(const Value& receiver, const Value& value) {
  if (!value.is(Kind::Bool)) raise("RuntimeError", "requires_grad must be a bool");
  if (!receiver.as_tensor().is_leaf())
    raise("RuntimeError", "you can only change requires_grad flags of leaf variables.");
  set_requires_grad(receiver.as_tensor(), value.as_bool());
}

Value complex_part(const Value& tensor, const char* name) {
  const Value* values[] = {&tensor};
  return OperatorCall(name)(Args{values});
}

}  // namespace

Value tensor_binary(Op op, const Value& left, const Value& right, bool inplace) {
  Calls& calls = calls_behind(op);
  if (left.is(Kind::Tensor)) return call(inplace ? calls.in_place : calls.plain, left, right);
  if (op == Op::TrueDiv) return call(calls.reflected, Value::of_tensor(right.as_tensor().reciprocal()), left);
  return operators::syntax_of(op).swaps ? call(calls.reflected, right, left)
                                        : call(calls.reflected, left, right);
}

Value tensor_unary(Op op, const Tensor& tensor) {
  if (op != Op::Invert) return Value::of_tensor(op == Op::Neg ? tensor.neg() : tensor.positive());
  if (!c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true)) {
    raise("TypeError", "~ (operator.invert) is only implemented on integer and Boolean-type tensors");
  }
  return Value::of_tensor(tensor.bitwise_not());
}

Value tensor_abs(const Tensor& tensor) { return Value::of_tensor(tensor.abs()); }
bool tensor_truth(const Tensor& tensor) { return tensor.is_nonzero(); }
int64_t tensor_rank(const Tensor& tensor) { return tensor.dim(); }
Value tensor_item(const Tensor& tensor) { return of_scalar(tensor.item()); }
Value tensor_shape(const Tensor& tensor) { return of_ints(tensor.sizes(), size_class()); }
bool tensor_formats_as_number(const Tensor& tensor) { return tensor.dim() == 0 && !tensor.is_meta(); }

int64_t tensor_length(const Tensor& tensor) {
  if (tensor.dim() == 0) raise("TypeError", "len() of a 0-d tensor");
  return tensor.size(0);
}

bool tensor_contains(const Value& tensor, const Value& item) {
  if (!item.is(ir::kNumber | Kind::Tensor)) {
    raise("RuntimeError",
          "Tensor.__contains__ only supports Tensor or scalar, but you passed in a " + type_name(item));
  }
  return tensor_binary(Op::Eq, item, tensor, /*inplace=*/false).as_tensor().any().is_nonzero();
}

std::vector<Value> tensor_rows(const Tensor& tensor) {
  if (tensor.dim() == 0) raise("TypeError", "iteration over a 0-d tensor");
  std::vector<Value> rows;
  for (Tensor& row : tensor.unbind(0)) rows.push_back(Value::of_tensor(std::move(row)));
  return rows;
}

Value tensor_number(const Tensor& tensor) {
  if (tensor.numel() != 1) raise("ValueError", "only one element tensors can be converted to Python scalars");
  return tensor_item(tensor);
}

int64_t tensor_index(const Tensor& tensor) {
  if (tensor.numel() != 1 || !c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true)) {
    raise("TypeError", "only integer tensors of a single element can be converted to an index");
  }
  return tensor.item<int64_t>();
}

std::vector<Property> torch_properties() {
  constexpr Kind kTensor = Kind::Tensor;
  constexpr Kind kBool = Kind::Bool;
  return {
      {"shape", kTensor, Kind::Tuple, [](const Value& x) { return tensor_shape(x.as_unread_tensor()); }},
      {"dtype", kTensor, Kind::Dtype,
       [](const Value& x) { return Value::of_dtype(x.as_unread_tensor().scalar_type()); }},
      {"device", kTensor, Kind::Device,
       [](const Value& x) { return Value::of_device(x.as_unread_tensor().device()); }},
      {"layout", kTensor, Kind::Layout,
       [](const Value& x) { return Value::of_layout(x.as_tensor().layout()); }},
      {"ndim", kTensor, Kind::Int, number<&Tensor::dim>},
      {"itemsize", kTensor, Kind::Int, number<&Tensor::itemsize>},
      {"nbytes", kTensor, Kind::Int, number<&Tensor::nbytes>},
      {"_version", kTensor, Kind::Int, number<&Tensor::_version>},
      {"T", kTensor, kTensor, view<&Tensor::numpy_T>},
      {"H", kTensor, kTensor, view<&Tensor::matrix_H>},
      {"mT", kTensor, kTensor, view<&Tensor::mT>},
      {"mH", kTensor, kTensor, view<&Tensor::mH>},
      {"real", kTensor, kTensor, [](const Value& x) { return complex_part(x, "aten::real"); }},
      {"imag", kTensor, kTensor, [](const Value& x) { return complex_part(x, "aten::imag"); }},
      {"data", kTensor, kTensor, data_of,
       [](const Value& x, const Value& data) { x.as_tensor().set_data(assigned_tensor(data)); }},
      {"grad", kTensor, kTensor | Kind::None, view<&Tensor::grad>, set_grad},
      {"_base", kTensor, kTensor | Kind::None,
       [](const Value& x) {
         return x.as_tensor().is_view() ? Value::of_tensor(Tensor(x.as_tensor()._base())) : Value();
       }},
      {"requires_grad", kTensor, kBool, flag<&Tensor::requires_grad>, assign_requires_grad},
      {"retains_grad", kTensor, kBool, flag<&Tensor::retains_grad>},
      {"is_leaf", kTensor, kBool, flag<&Tensor::is_leaf>},
      {"is_cpu", kTensor, kBool, flag<&Tensor::is_cpu>},
      {"is_cuda", kTensor, kBool, flag<&Tensor::is_cuda>},
      {"is_xpu", kTensor, kBool, flag<&Tensor::is_xpu>},
      {"is_xla", kTensor, kBool, flag<&Tensor::is_xla>},
      {"is_mps", kTensor, kBool, flag<&Tensor::is_mps>},
      {"is_meta", kTensor, kBool, flag<&Tensor::is_meta>},
      {"is_sparse", kTensor, kBool, flag<&Tensor::is_sparse>},
      {"is_sparse_csr", kTensor, kBool, flag<&Tensor::is_sparse_csr>},
      {"is_mkldnn", kTensor, kBool, flag<&Tensor::is_mkldnn>},
      {"is_nested", kTensor, kBool, flag<&Tensor::is_nested>},
      {"is_quantized", kTensor, kBool, flag<&Tensor::is_quantized>},
      {"type", Kind::Device, Kind::Str,
       [](const Value& x) { return Value::of_str(c10::Device(x.as_device().type()).str()); }},
      {"index", Kind::Device, Kind::Int | Kind::None,
       [](const Value& x) {
         return x.as_device().has_index() ? Value::of_int(x.as_device().index()) : Value();
       }},
      {"is_floating_point", Kind::Dtype, kBool,
       [](const Value& x) { return Value::of_bool(c10::isFloatingType(x.as_dtype())); }},
      {"is_complex", Kind::Dtype, kBool,
       [](const Value& x) { return Value::of_bool(c10::isComplexType(x.as_dtype())); }},
      {"is_signed", Kind::Dtype, kBool,
       [](const Value& x) { return Value::of_bool(c10::isSignedType(x.as_dtype())); }},
      {"itemsize", Kind::Dtype, Kind::Int,
       [](const Value& x) { return Value::of_int(static_cast<int64_t>(c10::elementSize(x.as_dtype()))); }},
  };
}

}  // namespace rushlight::runtime
