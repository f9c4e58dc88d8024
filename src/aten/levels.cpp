#include "aten/levels.h"

#define AT_PER_OPERATOR_HEADERS
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/functorch/TensorWrapper.h>
#include <ATen/ops/_make_dual.h>
#include <ATen/ops/_unpack_dual.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <deque>

#include "aten/tensor_arguments.h"
#include "values/error.h"

namespace rushlight::runtime {
namespace {

namespace functorch = at::functorch;
using at::Tensor;
using torch::autograd::ForwardADLevel;

/// libtorch has one level of dual numbers, which functorch's layers share.
constexpr int64_t kDualLevel = 0;

struct Level {
  Transform transform = Transform::Grad;
  int64_t id = 0;
  c10::AutogradState modes = c10::AutogradState::get_tls_state();
  bool owns_dual_level = false;
  /// Derivatives are taken in inference mode too.
  std::optional<c10::InferenceMode> outside_inference;
  std::optional<c10::WarningUtils::WarningHandlerGuard> warnings;
};

std::deque<Level>& levels() {
  thread_local std::deque<Level> stack;
  return stack;
}

const functorch::DynamicLayer& innermost_layer() { return functorch::getDynamicLayerStack().back(); }

const Level& innermost() {
  if (levels().empty()) throw Refusal("no function transform is active");
  return levels().back();
}

functorch::RandomnessType randomness_named(std::string_view name) {
  if (name == "same") return functorch::RandomnessType::Same;
  if (name == "different") return functorch::RandomnessType::Different;
  if (name == "error") return functorch::RandomnessType::Error;
  raise("RuntimeError",
        "Only allowed values for randomness are 'error', 'different', or 'same'. Got " + std::string(name));
}

Tensor unwrap(const Tensor& tensor) {
  const functorch::TensorWrapper* wrapper = functorch::maybeGetTensorWrapper(tensor);
  return wrapper != nullptr && wrapper->level() == innermost().id ? wrapper->value() : tensor;
}

Value enter(const Args& in) {
  const std::string& name = string_in(in[0]);
  if (name == "vmap") {
    enter_level(Transform::Vmap, to_index(in[1]), string_in(in[2]));
  } else {
    enter_level(name == "grad" ? Transform::Grad : Transform::Jvp);
  }
  return {};
}

/// `detail` is whether to differentiate, the tangent or None, or the batch dimension.
Value wrap(const Args& in) {
  const Tensor& tensor = tensor_in(in[0]);
  const Value& detail = in[1];
  if (innermost().transform >= Transform::Vmap) return Value::of_tensor(add_batch(tensor, to_index(detail)));
  if (detail.is(Kind::Tensor))
    return Value::of_tensor(at::_make_dual(tensor, detail.as_tensor(), kDualLevel));
  const Tensor wrapped = functorch::makeTensorWrapper(functorch::unwrapIfDead(tensor), innermost().id);
  if (truth(detail)) set_requires_grad(wrapped, true);
  return Value::of_tensor(wrapped);
}

/// For a batch, the second argument is where its dimension goes, or None if there must be none.
Value leave(const Args& in) {
  const Tensor& tensor = tensor_in(in[0]);
  if (innermost().transform == Transform::Grad) return Value::of_tensor(unwrap(tensor));
  if (innermost().transform == Transform::Jvp)
    return Value::of_tensor(unwrap(std::get<0>(at::_unpack_dual(tensor, kDualLevel))));
  if (!in[1].is(Kind::None)) return Value::of_tensor(remove_batch(tensor, to_index(in[1])));
  if (physical(tensor).second)
    raise("ValueError", "vmap: a function can not return a BatchedTensor when out_dim is None");
  return in[0];
}

Value tangent_of(const Args& in) {
  const auto [primal, tangent] = at::_unpack_dual(tensor_in(in[0]), kDualLevel);
  if (!tangent.defined() && truth(in[1]))
    raise("RuntimeError", "jvp: the output of f is independent of the inputs, which strict=True forbids");
  return Value::of_tensor(unwrap(tangent.defined() ? tangent : at::zeros_like(primal)));
}

}  // namespace

void enter_level(Transform transform, int64_t size, std::string_view randomness) {
  using functorch::TransformType;
  const functorch::RandomnessType random = randomness_named(randomness);
  Level& level = levels().emplace_back();
  level.transform = transform;
  if (transform >= Transform::Vmap) {
    level.id = functorch::initAndPushDynamicLayer(TransformType::Vmap, size, random);
    return;
  }
  if (c10::InferenceMode::is_enabled()) level.outside_inference.emplace(false);
  if (transform == Transform::Grad) {
    level.id = functorch::initAndPushDynamicLayer(TransformType::Grad, {}, {}, level.modes.get_grad_mode());
    c10::GradMode::set_enabled(true);
    return;
  }
  install_forward_rules();
  level.id =
      functorch::initAndPushDynamicLayer(TransformType::Jvp, {}, {}, {}, level.modes.get_fw_grad_mode());
  c10::GradMode::set_enabled(level.modes.get_grad_mode());
  c10::AutogradState::get_tls_state().set_fw_grad_mode(true);
  level.owns_dual_level = ForwardADLevel::try_get_by_idx(kDualLevel) == nullptr;
  if (level.owns_dual_level) ForwardADLevel::get_next_idx();
}

void exit_level() {
  const c10::AutogradState modes = innermost().modes;
  if (innermost().owns_dual_level) ForwardADLevel::release_idx(kDualLevel);
  functorch::popDynamicLayerAndDeleteMetadata();
  levels().pop_back();
  c10::AutogradState::set_tls_state(modes);
}

void handle_warnings_in_level(c10::WarningHandler& handler) { levels().back().warnings.emplace(&handler); }

size_t level_count() { return levels().size(); }

void unwind_levels(size_t count) {
  while (level_count() > count) exit_level();
}

bool keeps_grad_mode() { return innermost().modes.get_grad_mode() == c10::GradMode::is_enabled(); }

bool in_rows() {
  return !levels().empty() && levels().back().transform == Transform::Rows &&
         !functorch::getDynamicLayerStack().empty() && innermost_layer().layerId() == levels().back().id;
}

Tensor add_batch(const Tensor& whole, int64_t dim) {
  return functorch::addBatchDim(whole, c10::maybe_wrap_dim(dim, whole.dim()), innermost_layer().layerId());
}

std::pair<Tensor, std::optional<int64_t>> physical(const Tensor& each) {
  const functorch::BatchedTensorImpl* batched = functorch::maybeGetBatchedImpl(each);
  if (batched == nullptr || batched->level() != innermost_layer().layerId()) return {each, std::nullopt};
  return {batched->value(), batched->bdim()};
}

Tensor remove_batch(const Tensor& each, int64_t dim) {
  const auto [whole, batch_dim] = physical(each);
  dim = c10::maybe_wrap_dim(dim, each.dim() + 1);
  if (batch_dim) return *batch_dim == dim ? whole : whole.movedim(*batch_dim, dim);
  std::vector<int64_t> sizes = each.sizes().vec();
  sizes.insert(sizes.begin() + dim, innermost_layer().batchSize().expect_int());
  return whole.unsqueeze(dim).expand(sizes);
}

std::vector<Routine> transform_builtins() {
  return {
      {"func.enter", 3, 3, Kind::None, enter, ir::kAll},
      {"func.exit", 0, 0, Kind::None,
       [](const Args&) {
         exit_level();
         return Value();
       },
       ir::kAll},
      {"func.wrap", 2, 2, Kind::Tensor, wrap, ir::kAll},
      {"func.unwrap", 2, 2, Kind::Tensor, leave, ir::kAll},
      {"func.tangent", 2, 2, Kind::Tensor, tangent_of, ir::kAll},
  };
}

}  // namespace rushlight::runtime
