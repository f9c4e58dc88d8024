#include "runtime/tensors/modes.h"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "runtime/python/python.h"
#include "runtime/tensors/autocast.h"
#include "runtime/tensors/convert.h"
#include "runtime/tensors/names.h"

namespace rushlight::runtime {
namespace {

namespace autocast = at::autocast;

constexpr std::array kCastingDevices = {at::kCPU, at::kCUDA, at::kXPU, at::kMPS};

thread_local ModeKeeper* innermost_keeper = nullptr;
thread_local std::vector<std::unique_ptr<c10::InferenceMode>> inference_modes;

bool to_bool(const Value& value) {
  if (!value.is(Kind::Bool)) raise("TypeError", "expected a bool, but got " + type_name(value));
  return value.as_bool();
}

/// The device type of an autocast function, which is CUDA's when the call has no more than `others`
/// arguments.
c10::DeviceType autocast_device(const Args& in, size_t others) {
  return in.size() > others ? to_device(*in.find(0, "device_type")).type() : at::kCUDA;
}

template <class Setter>
Value changing(const Setter& set) {
  ModeKeeper::remember();
  set();
  return {};
}

Value enter_inference_mode(const Args& in) {
  return changing([&] { inference_modes.push_back(std::make_unique<c10::InferenceMode>(to_bool(in[0]))); });
}

Value exit_inference_mode(const Args& /*in*/) {
  if (inference_modes.empty()) raise("RuntimeError", "inference mode is left without having been entered");
  return changing([] { inference_modes.pop_back(); });
}

int autocast_nesting() {
  autocast::increment_nesting();
  return autocast::decrement_nesting();
}

}  // namespace

c10::ScalarType to_dtype(const Value& value) {
  if (!value.is(Kind::Dtype)) raise("TypeError", "expected a torch.dtype, but got " + type_name(value));
  return value.as_dtype();
}

struct ModeKeeper::Modes {
  c10::AutogradState autograd = c10::AutogradState::get_tls_state();
  /// These say where autocast is on.
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  size_t inference_depth = inference_modes.size();
  int nesting = autocast_nesting();
  bool caches_casts = autocast::is_autocast_cache_enabled();
  std::array<c10::ScalarType, kCastingDevices.size()> dtypes{};
};

ModeKeeper::ModeKeeper() : outer_(std::exchange(innermost_keeper, this)) {}

ModeKeeper::~ModeKeeper() { innermost_keeper = outer_; }

void ModeKeeper::remember() {
  for (ModeKeeper* keeper = innermost_keeper; keeper != nullptr && !keeper->before_;
       keeper = keeper->outer_) {
    keeper->before_ = std::make_unique<Modes>();
    std::ranges::transform(kCastingDevices, keeper->before_->dtypes.begin(), autocast::get_autocast_dtype);
  }
}

void ModeKeeper::restore() const {
  if (!before_) return;
  while (inference_modes.size() > before_->inference_depth) inference_modes.pop_back();
  c10::AutogradState::set_tls_state(before_->autograd);
  c10::impl::_force_tls_local_dispatch_key_set(before_->keys);
  while (autocast_nesting() > before_->nesting) autocast::decrement_nesting();
  if (before_->nesting == 0) autocast::clear_cache();
  autocast::set_autocast_cache_enabled(before_->caches_casts);
  for (size_t index = 0; index < kCastingDevices.size(); ++index)
    autocast::set_autocast_dtype(kCastingDevices[index], before_->dtypes[index]);
}

std::vector<Routine> mode_builtins() {
  using ir::kReads;
  using ir::kWrites;
  constexpr Kind kBool = Kind::Bool;
  constexpr Kind kNone = Kind::None;
  return {
      {"torch.inference_mode.enter", 1, 1, kNone, enter_inference_mode, kWrites},
      {"torch.inference_mode.exit", 0, 0, kNone, exit_inference_mode, kWrites},
      {"torch.is_grad_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(c10::GradMode::is_enabled()); }, kReads},
      {"torch._C._set_grad_enabled", 1, 1, kNone,
       [](const Args& in) { return changing([&] { c10::GradMode::set_enabled(to_bool(in[0])); }); }, kWrites},
      {"torch.is_inference_mode_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(c10::InferenceMode::is_enabled()); }, kReads},
      {"torch.is_autocast_enabled", 0, 1, kBool,
       [](const Args& in) { return Value::of_bool(autocast::is_autocast_enabled(autocast_device(in, 0))); },
       kReads, "device_type"},
      {"torch.is_autocast_cpu_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(autocast::is_autocast_enabled(at::kCPU)); }, kReads},
      {"torch._C._is_any_autocast_enabled", 0, 0, kBool,
       [](const Args&) {
         constexpr std::array kDevices = {at::kCPU, at::kCUDA, at::kXPU,        at::kIPU,
                                          at::kXLA, at::kHPU,  at::kPrivateUse1};
         return Value::of_bool(std::ranges::any_of(kDevices, autocast::is_autocast_enabled));
       },
       kReads},
      {"torch.set_autocast_enabled", 1, 2, kNone,
       [](const Args& in) {
         return changing(
             [&] { autocast::set_autocast_enabled(autocast_device(in, 1), to_bool(in[in.size() - 1])); });
       },
       kWrites},
      {"torch.get_autocast_dtype", 1, 1, Kind::Dtype,
       [](const Args& in) { return Value::of_dtype(autocast::get_autocast_dtype(autocast_device(in, 0))); },
       kReads},
      {"torch.set_autocast_dtype", 2, 2, kNone,
       [](const Args& in) {
         return changing([&] { autocast::set_autocast_dtype(autocast_device(in, 1), to_dtype(in[1])); });
       },
       kWrites},
      {"torch.is_autocast_cache_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(autocast::is_autocast_cache_enabled()); }, kReads},
      {"torch.set_autocast_cache_enabled", 1, 1, kNone,
       [](const Args& in) { return changing([&] { autocast::set_autocast_cache_enabled(to_bool(in[0])); }); },
       kWrites},
      {"torch.autocast_increment_nesting", 0, 0, Kind::Int,
       [](const Args&) {
         ModeKeeper::remember();
         return Value::of_int(autocast::increment_nesting());
       },
       kWrites},
      {"torch.autocast_decrement_nesting", 0, 0, Kind::Int,
       [](const Args&) { return Value::of_int(autocast::decrement_nesting()); }, kWrites},
      {"torch.clear_autocast_cache", 0, 0, kNone, [](const Args&) { return changing(autocast::clear_cache); },
       kWrites},
  };
}

}  // namespace rushlight::runtime
