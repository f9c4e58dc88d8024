// `copy.deepcopy` of a tensor, after `Tensor.__deepcopy__` and `Parameter.__deepcopy__`.

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include "aten/modes.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

/// Of each tensor copied so far: itself, its copy, and a tensor on the copy of its storage or else None.
using Memo = std::vector<Value>;

/// The same view of a copy of the whole storage, which all the tensors on that storage share.
Tensor view_of_copied_storage(const Tensor& tensor, const Memo& memo) {
  c10::Storage storage;
  for (size_t index = 0; index + 2 < memo.size() && !storage; index += 3) {
    if (memo[index + 2].is(Kind::Tensor) && memo[index].as_tensor().is_alias_of(tensor))
      storage = memo[index + 2].as_tensor().storage();
  }
  if (!storage) storage = tensor.new_empty({0}, at::kByte).set_(tensor.storage()).clone().storage();
  return tensor.new_empty({0}).set_(storage, tensor.storage_offset(), tensor.sizes(), tensor.strides());
}

Tensor deep_copy(const Tensor& tensor, bool is_parameter, Memo& memo) {
  for (size_t index = 0; index + 2 < memo.size(); index += 3) {
    if (memo[index].as_tensor().is_same(tensor)) return memo[index + 1].as_tensor();
  }
  if (!tensor.is_leaf()) {
    raise("RuntimeError",
          "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol");
  }
  const c10::NoGradGuard no_history;
  const bool by_storage = !is_parameter && tensor.has_storage() && !tensor.is_meta() && !tensor.is_mps() &&
                          !tensor.is_quantized() && !tensor.is_nested() &&
                          !tensor.key_set().has_any(c10::functorch_transforms_ks);
  const Tensor view = by_storage ? view_of_copied_storage(tensor, memo) : Tensor();
  Tensor twin = by_storage ? view : tensor.clone();
  if (by_storage && tensor.is_conj()) twin = twin.conj_physical();
  if (by_storage && tensor.is_neg()) twin = twin.neg();
  if (tensor.requires_grad()) twin.set_requires_grad(true);
  memo.insert(memo.end(), {Value::of_tensor(tensor), Value::of_tensor(twin), Value::of_tensor(view)});
  if (!is_parameter && tensor.grad().defined()) twin.mutable_grad() = deep_copy(tensor.grad(), false, memo);
  return twin;
}

Value copy_with(const Args& in, Memo& memo) {
  bool fits = in[0].is(Kind::Tensor) && memo.size() % 3 == 0;
  for (size_t index = 0; fits && index < memo.size(); index += 3)
    fits = memo[index].is(Kind::Tensor) && memo[index + 1].is(Kind::Tensor);
  if (!fits) raise("TypeError", "expected a tensor to copy, and a memo of tensors");
  return Value::of_tensor(deep_copy(in[0].as_tensor(), truth(in[1]), memo));
}

}  // namespace

/// Both take a tensor and whether it is a Parameter. The second also takes a list, at first empty, as memo.
std::vector<Routine> copy_builtins() {
  return {
      {"copy.deepcopy", 2, 2, Kind::Tensor,
       [](const Args& in) {
         Memo memo;
         return copy_with(in, memo);
       },
       ir::kComputes},
      {"copy.deepcopy_in", 3, 3, Kind::Tensor,
       [](const Args& in) {
         if (!in[2].is(Kind::List)) raise("TypeError", "expected a list, but got " + type_name(in[2]));
         return copy_with(in, in[2].as_sequence().items);
       },
       ir::kAll},
  };
}

}  // namespace rushlight::runtime
