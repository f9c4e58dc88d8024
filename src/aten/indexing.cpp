// `tensor[index]`, after torch/csrc/autograd/python_variable_indexing.cpp.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/TensorIndexing.h>

#include <algorithm>

#include "aten/convert.h"
#include "values/error.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using at::indexing::TensorIndex;
using Indices = c10::SmallVector<TensorIndex, 4>;

std::optional<c10::SymInt> slice_bound(const Value& bound) {
  if (bound.is(Kind::None)) return std::nullopt;
  if (!bound.is(ir::kIntegral | Kind::Tensor | Kind::Object)) {
    raise("TypeError", "slice indices must be integers or None or have an __index__ method");
  }
  return std::max(to_index(bound), at::indexing::INDEX_MIN);
}

at::Tensor tensor_of_indices(const Value& sequence, const at::Tensor& indexed) {
  const at::Tensor inferred = tensor_from_data(sequence, std::nullopt, indexed.device());
  return inferred.scalar_type() == at::kBool || inferred.scalar_type() == at::kByte ? inferred
                                                                                    : inferred.to(at::kLong);
}

TensorIndex index_of(const Value& index, const at::Tensor& indexed) {
  switch (index.kind()) {
    case Kind::Int:
      return index.as_int();
    case Kind::Bool:
      return index.as_bool();
    case Kind::None:
      return at::indexing::None;
    case Kind::Ellipsis:
      return at::indexing::Ellipsis;
    case Kind::Tensor:
      return index.as_tensor();
    case Kind::Tuple:
    case Kind::List:
      return tensor_of_indices(index, indexed);
    case Kind::Slice: {
      const std::vector<Value>& parts = index.as_sequence().items;
      return at::indexing::Slice(slice_bound(parts[0]), slice_bound(parts[1]), slice_bound(parts[2]));
    }
    default:
      if (acts_as_value(index)) return index_of(value_of_member(index), indexed);
      if (index.is(Kind::Object) && index.as_object().type->form == ir::Class::Form::Instance) {
        // Its class may well make it a sequence or a number, by methods that the run time does not have.
        throw Refusal("a tensor is indexed with a " + type_name(index) +
                      "; convert that to an int or a list");
      }
      if (index.is(Kind::Str)) raise("TypeError", "new(): invalid data type 'str'");
      raise("IndexError",
            "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid "
            "indices (got " +
                type_name(index) + ")");
  }
}

/// NumPy's old rule: a short list that holds anything but numbers is a tuple of indices.
bool stands_for_tuple(const Value& index) {
  if (!index.is(Kind::List)) return index.is(Kind::Tuple);
  static constexpr ir::Type kWholeIndex =
      kSequence | Kind::Tensor | Kind::Slice | Kind::Ellipsis | Kind::None | Kind::Str;
  const std::vector<Value>& items = index.as_sequence().items;
  return items.size() < 32 &&
         std::ranges::any_of(items, [](const Value& item) { return item.is(kWholeIndex); });
}

Indices indices_of(const Value& index, const at::Tensor& indexed) {
  Indices indices;
  if (!stands_for_tuple(index)) {
    indices.push_back(index_of(index, indexed));
    return indices;
  }
  for (const Value& item : index.as_sequence().items) indices.push_back(index_of(item, indexed));
  return indices;
}

/// Later releases of torch take the number itself, and fill where they can.
template <class Number>
void set_to_number(const at::Tensor& tensor, const Indices& indices, const Number& number) {
  if constexpr (requires { at::indexing::set_item(tensor, indices, number); }) {
    at::indexing::set_item(tensor, indices, number);
  } else {
    at::indexing::set_item(tensor, indices,
                           at::indexing::scalarToTensor(number, tensor.options().device(at::kCPU), at::kCPU));
  }
}

}  // namespace

Value tensor_get_item(const at::Tensor& tensor, const Value& index) {
  return Value::of_tensor(at::indexing::get_item(tensor, indices_of(index, tensor)));
}

void tensor_set_item(const at::Tensor& tensor, const Value& index, const Value& item) {
  if (!item.is(ir::kNumber | Kind::Tensor)) {
    raise("TypeError", "can't assign a " + type_name(item) + " to a " + tensor.toString());
  }
  if (tensor.layout() != at::kStrided && tensor.layout() != at::kMkldnn)
    raise("TypeError", "Cannot assign to a sparse tensor");
  const Indices indices = indices_of(index, tensor);
  if (item.is(Kind::Tensor)) return at::indexing::set_item(tensor, indices, item.as_tensor());
  set_to_number(tensor, indices, to_scalar(item));
}

}  // namespace rushlight::runtime
