// The functions that make a tensor from data, after torch/csrc/utils/tensor_new.cpp.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/Context.h>
#include <ATen/ops/sparse_compressed_tensor.h>
#include <ATen/ops/sparse_coo_tensor.h>
#include <c10/util/ScopeExit.h>
#include <torch/version.h>

#include "aten/convert.h"
#include "aten/handwritten.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

Value finish_new(const Tensor& tensor, const Value& requires_grad) {
  if (truth(requires_grad)) set_requires_grad(tensor, true);
  return Value::of_tensor(tensor);
}

/// A tensor is copied only if it must change, and keeps its history.
Tensor shared_tensor(const Value& data, std::optional<c10::ScalarType> dtype,
                     std::optional<c10::Device> device) {
  if (!data.is(Kind::Tensor)) return tensor_from_data(data, dtype, device);
  const Tensor& tensor = data.as_tensor();
  return tensor.to(device.value_or(tensor.device()), dtype.value_or(tensor.scalar_type()));
}

Value make_tensor(const Args& in) {
  if (truth(in[3]) && in[0].is(Kind::Tensor))
    raise("RuntimeError", "Can't pin tensor constructed from a variable");
  const Tensor tensor = tensor_from_data(in[0], dtype_in(in[1]), device_in(in[2]));
  return finish_new(truth(in[3]) && tensor.is_cpu() ? tensor.pin_memory() : tensor, in[4]);
}

Value new_tensor(const Args& in) {
  const Tensor& model = in[0].as_tensor();
  return finish_new(tensor_from_data(in[1], dtype_in(in[2]).value_or(model.scalar_type()),
                                     device_in(in[3]).value_or(model.device())),
                    in[4]);
}

Value asarray(const Args& in) {
  const bool must_copy = truth(in[3]);
  const bool must_share = in[3].is(Kind::Bool) && !must_copy;
  const auto dtype = dtype_in(in[1]);
  const auto device = device_in(in[2]);
  if (!in[0].is(Kind::Tensor)) {
    if (must_share) raise("ValueError", "can't alias arbitrary sequence into a tensor.");
    return finish_new(tensor_from_data(in[0], dtype, device), in[4]);
  }
  const Tensor& given = in[0].as_tensor();
  if (TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR == 11 && in[4].is(Kind::None) && given.requires_grad())
    throw Refusal(
        "what torch.asarray does to a tensor that requires grad depends on the release; pass requires_grad");
  const bool requires_grad = in[4].is(Kind::None) ? given.requires_grad() : in[4].as_bool();
  Tensor tensor = shared_tensor(in[0], dtype, device);
  if (must_share && !tensor.is_same(given))
    raise("ValueError", "can't alias a tensor into another dtype or onto another device.");
  if (must_copy && tensor.is_same(given)) tensor = tensor.clone();
  if (!tensor.is_leaf()) return Value::of_tensor(requires_grad ? tensor : tensor.detach());
  set_requires_grad(tensor, requires_grad);
  return Value::of_tensor(tensor);
}

/// The options of `x.new(...)`, whose last argument is a device that may differ only in its index.
at::TensorOptions legacy_options(const Args& in) {
  const Tensor& model = in[0].as_tensor();
  const c10::Device device = device_in(in[in.size() - 1]).value_or(model.device());
  TORCH_CHECK(device.type() == model.device().type(),
              "legacy constructor expects device type: ", model.device().type(),
              " but device type: ", device.type(), " was passed");
  return model.options().device(device);
}

Value new_of_size(const Args& in, c10::IntArrayRef size) {
  return Value::of_tensor(in[0].as_tensor().new_empty(size, legacy_options(in)));
}

/// A torch.Size is a size, and any other sequence is data.
Value legacy_new(const Args& in) {
  const at::TensorOptions options = legacy_options(in);
  if (in[1].is(Kind::Tensor)) {
    const Tensor& other = in[1].as_tensor();
    if (!other.options().type_equal(options))
      raise("TypeError", "expected " + in[0].as_tensor().toString() + " (got " + other.toString() + ")");
    return Value::of_tensor(other.alias());
  }
  if (derives_from(class_of(in[1]), "torch.Size")) return new_of_size(in, to_ints(in[1]));
  if (!in[1].is(kSequence))
    raise("TypeError", "new(): data must be a sequence (got " + type_name(in[1]) + ")");
  return Value::of_tensor(tensor_from_data(in[1], options.dtype().toScalarType(), options.device()));
}

/// The keywords that all the sparse constructors end with.
struct SparseOptions {
  SparseOptions(const Args& in, size_t first)
      : dtype(dtype_in(in[first])),
        layout(in[first + 1].is(Kind::None) ? std::nullopt : std::optional(in[first + 1].as_layout())),
        device(device_in(in[first + 2])),
        pins(truth(in[first + 3])),
        requires_grad(in[first + 4]),
        checks(in[first + 5]) {}

  template <class Make>
  Value build(const Make& make) const {
    if (checks.is(Kind::None)) return finish_new(make(), requires_grad);
    at::Context& context = at::globalContext();
    const auto restore = c10::make_scope_exit([&, before = context.checkSparseTensorInvariants()] {
      context.setCheckSparseTensorInvariants(before);
    });
    context.setCheckSparseTensorInvariants(checks.as_bool());
    return finish_new(make(), requires_grad);
  }

  std::optional<c10::ScalarType> dtype;
  std::optional<c10::Layout> layout;
  std::optional<c10::Device> device;
  bool pins;
  Value requires_grad;
  Value checks;
};

/// Indices that are no tensor yet go where the values are.
Tensor indices_beside(const Tensor& values, const Value& data, const SparseOptions& given,
                      std::optional<c10::ScalarType> dtype) {
  return shared_tensor(data, dtype, data.is(Kind::Tensor) ? given.device : values.device());
}

Value sparse_coo(const Args& in) {
  const SparseOptions given(in, 3);
  const Tensor values = shared_tensor(in[1], given.dtype, given.device);
  const Tensor indices = indices_beside(values, in[0], given, at::kLong);
  const auto options = values.options().layout(at::kSparse).pinned_memory(given.pins);
  const auto coalesced = in[9].is(Kind::None) ? std::nullopt : std::optional(in[9].as_bool());
  return given.build([&] {
    return in[2].is(Kind::None) ? at::sparse_coo_tensor(indices, values, options, coalesced)
                                : at::sparse_coo_tensor(indices, values, to_ints(in[2]), options, coalesced);
  });
}

Value empty_sparse_coo(const Args& in) {
  const SparseOptions given(in, 1);
  const auto options = at::TensorOptions(at::kSparse).dtype(given.dtype).device(given.device);
  return given.build([&] { return at::sparse_coo_tensor(to_ints(in[0]), options); });
}

/// With kStrided, the call names the layout.
template <c10::Layout kLayout>
Value sparse_compressed(const Args& in) {
  const SparseOptions given(in, 4);
  const auto layout = kLayout == at::kStrided ? given.layout : given.layout.value_or(kLayout);
  TORCH_CHECK(kLayout == at::kStrided || layout == kLayout, "layout must be ", kLayout, " but got ",
              layout.value_or(kLayout));
  const Tensor values = shared_tensor(in[2], given.dtype, given.device);
  const Tensor compressed = indices_beside(values, in[0], given, std::nullopt);
  const Tensor plain = indices_beside(values, in[1], given, std::nullopt);
  const auto options = values.options().layout(layout).pinned_memory(given.pins);
  return given.build([&] {
    return in[3].is(Kind::None)
               ? at::sparse_compressed_tensor(compressed, plain, values, options)
               : at::sparse_compressed_tensor(compressed, plain, values, to_ints(in[3]), options);
  });
}

}  // namespace

#define SPARSE_OPTIONS                                                                         \
  ", *, ScalarType dtype=None, Layout layout=None, Device device=None, bool pin_memory=None, " \
  "bool requires_grad=False, bool check_invariants=None"
#define COMPRESSED(first, second) "Any " first ", Any " second ", Any values, int[] size=None" SPARSE_OPTIONS

std::vector<Handwritten> constructors() {
  const CallSummary made{.result = Kind::Tensor, .effects = ir::kComputes};
  return {
      {"tensor",
       "Any data, *, ScalarType dtype=None, Device device=None, bool pin_memory=False, bool "
       "requires_grad=False",
       made, make_tensor},
      {"as_tensor", "Any data, ScalarType dtype=None, Device device=None", made,
       [](const Args& in) {
         return Value::of_tensor(shared_tensor(in[0], dtype_in(in[1]), device_in(in[2])));
       }},
      // It may change whether its argument requires grad.
      {"asarray",
       "Any obj, *, ScalarType dtype=None, Device device=None, bool copy=None, bool requires_grad=None",
       {.result = Kind::Tensor},
       asarray},
      {"new_tensor",
       "Tensor self, Any data, *, ScalarType dtype=None, Device device=None, bool requires_grad=False", made,
       new_tensor},
      {"new", "Tensor self, *, Device device=None", made,
       [](const Args& in) { return new_of_size(in, {0}); }},
      {"new", "Tensor self, int size, *, Device device=None", made,
       [](const Args& in) {
         return in[1].is(Kind::Tensor) ? legacy_new(in) : new_of_size(in, {to_index(in[1])});
       }},
      {"new", "Tensor self, Any data, *, Device device=None", made, legacy_new},
      {"new", "Tensor self, int[] size, *, Device device=None", made,
       [](const Args& in) { return new_of_size(in, to_ints(in[1])); }},
      {"sparse_coo_tensor",
       "Any indices, Any values, int[] size=None" SPARSE_OPTIONS ", bool is_coalesced=None", made,
       sparse_coo},
      {"sparse_coo_tensor", "int[] size" SPARSE_OPTIONS, made, empty_sparse_coo},
      {"sparse_compressed_tensor", COMPRESSED("compressed_indices", "plain_indices"), made,
       sparse_compressed<at::kStrided>},
      {"sparse_csr_tensor", COMPRESSED("crow_indices", "col_indices"), made,
       sparse_compressed<at::kSparseCsr>},
      {"sparse_csc_tensor", COMPRESSED("ccol_indices", "row_indices"), made,
       sparse_compressed<at::kSparseCsc>},
      {"sparse_bsr_tensor", COMPRESSED("crow_indices", "col_indices"), made,
       sparse_compressed<at::kSparseBsr>},
      {"sparse_bsc_tensor", COMPRESSED("ccol_indices", "row_indices"), made,
       sparse_compressed<at::kSparseBsc>},
  };
}

}  // namespace rushlight::runtime
