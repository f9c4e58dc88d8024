// What the dispatcher does around the kernel of a `torch.library.custom_op`, whose Python is compiled in
// line. _frontend/prelude/custom_operators.py calls these. Each takes its tensors as tuples that may hold
// Nones too.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/core/Tensor.h>
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/functorch/PlumbingHelper.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "aten/default_device.h"
#include "aten/modes.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

namespace functorch = at::functorch;
using at::Tensor;

std::vector<Tensor> tensors_among(const Value& values) {
  std::vector<Tensor> tensors;
  for (const Value& value : items_of(values)) {
    if (value.is(Kind::Tensor)) tensors.push_back(value.as_tensor());
  }
  return tensors;
}

/// A kernel runs beneath every function mode. With no default device these two do nothing, so machine code
/// can pass over either.
Value enter_kernel(const Args& /*in*/) {
  if (default_device_depth() > 0) push_default_device(std::nullopt);
  return {};
}

Value exit_kernel(const Args& /*in*/) {
  if (default_device_depth() > 0) unwind_default_devices(default_device_depth() - 1);
  return {};
}

/// An operator counts as having written to what it says it does, however its kernel goes about it.
Value note_writes(const Args& in) {
  for (const Tensor& tensor : tensors_among(in[0])) {
    if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
  }
  return {};
}

/// Takes the operator's name, its inputs and its outputs.
Value require_new(const Args& in) {
  std::vector<Tensor> seen = tensors_among(in[1]);
  for (const Tensor& output : tensors_among(in[2])) {
    const auto shares = [&](const Tensor& other) {
      return output.is_same(other) ||
             (output.has_storage() && other.has_storage() && output.is_alias_of(other));
    };
    if (std::ranges::any_of(seen, shares)) {
      raise("RuntimeError", to_str(in[0]) +
                                ": The output of this custom operator (1) must not also be an input to this "
                                "custom operator and (2) may not alias any inputs to this custom operator or "
                                "other returns. Return a clone of it instead.");
    }
    seen.push_back(output);
  }
  return {};
}

Value is_on_meta(const Args& in) {
  return Value::of_bool(std::ranges::any_of(tensors_among(in[0]), &Tensor::is_meta));
}

/// Whether the innermost transform is a vmap over one of these.
Value is_batched(const Args& in) {
  const std::optional<functorch::DynamicLayer> layer = functorch::maybeCurrentDynamicLayer();
  const auto is_wrapped = [](const Tensor& tensor) {
    return tensor.key_set().has_any(c10::functorch_transforms_ks);
  };
  const std::vector<Tensor> tensors = tensors_among(in[0]);
  if (!layer || std::ranges::none_of(tensors, is_wrapped)) return Value::of_bool(false);
  const bool innermost = layer->key() == functorch::TransformType::Vmap &&
                         std::ranges::any_of(tensors, [&](const Tensor& tensor) {
                           return functorch::isBatchedAtLevel(tensor, layer->layerId());
                         });
  const auto is_vmap = [](const functorch::DynamicLayer& one) {
    return one.key() == functorch::TransformType::Vmap;
  };
  if (!innermost && std::ranges::any_of(functorch::getDynamicLayerStack(), is_vmap)) {
    throw Refusal(
        "an operator with a vmap rule of its own is called under another transform inside that vmap; "
        "call it outside the inner transform");
  }
  return Value::of_bool(innermost);
}

/// Takes tensors, and `rule(tensors, in_dims, batch_size, randomness)` that gives `(results, out_dims)`.
Value apply_vmap_rule(const Args& in) {
  const std::optional<functorch::DynamicLayer> layer = functorch::maybeCurrentDynamicLayer();
  if (!layer || layer->key() != functorch::TransformType::Vmap || !in[1].is(Kind::Function))
    raise("RuntimeError", "a vmap rule needs a vmap and a function");
  std::vector<Value> whole = items_of(in[0]);
  std::vector<Value> dims(whole.size());
  for (size_t index = 0; index < whole.size(); ++index) {
    if (!whole[index].is(Kind::Tensor)) continue;
    const auto [tensor, dim] = functorch::unwrapTensorAtLevel(whole[index].as_tensor(), layer->layerId());
    whole[index] = Value::of_tensor(tensor);
    if (dim) dims[index] = Value::of_int(*dim);
  }
  constexpr std::array kRandomness = {"error", "same", "different"};
  const Value arguments[] = {Value::of_tuple(std::move(whole)), Value::of_tuple(std::move(dims)),
                             Value::of_int(layer->batchSize().expect_int()),
                             Value::of_str(kRandomness.at(static_cast<size_t>(layer->randomness())))};
  Value pair;
  {
    const auto restore = c10::make_scope_exit(
        [top = functorch::popDynamicLayer()]() mutable { functorch::pushDynamicLayer(std::move(top)); });
    pair = unpack(in[1].as_function().call(arguments), 2, -1);
  }
  std::vector<Value> results = items_of(pair.as_sequence().items[0]);
  const std::vector<Value> out_dims = items_of(pair.as_sequence().items[1]);
  if (results.size() != out_dims.size())
    raise("RuntimeError", "a vmap rule must give one out_dim for each output");
  for (size_t index = 0; index < results.size(); ++index) {
    if (!results[index].is(Kind::Tensor) || out_dims[index].is(Kind::None)) continue;
    const Tensor& result = results[index].as_tensor();
    results[index] = Value::of_tensor(functorch::makeBatched(
        result, c10::maybe_wrap_dim(to_index(out_dims[index]), result.dim()), layer->layerId()));
  }
  return Value::of_tuple(std::move(results));
}

}  // namespace

std::vector<Routine> library_builtins() {
  using ir::kWrites;
  return {
      {"library.enter", 0, 0, Kind::None, enter_kernel, kWrites},
      {"library.exit", 0, 0, Kind::None, exit_kernel, kWrites},
      {"library.note_writes", 1, 1, Kind::None, note_writes, kWrites},
      {"library.require_new", 3, 3, Kind::None, require_new},
      // Under a name of its own, since an exported graph can do without a backward pass that only raises.
      {"library.records", 1, 1, Kind::Bool, [](const Args& in) { return autograd_records(in); }, ir::kReads},
      {"library.is_on_meta", 1, 1, Kind::Bool, is_on_meta},
      {"library.is_batched", 1, 1, Kind::Bool, is_batched, ir::kReads},
      {"library.apply_vmap_rule", 2, 2, Kind::Tuple, apply_vmap_rule, ir::kAll},
  };
}

}  // namespace rushlight::runtime
