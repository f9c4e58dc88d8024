#include "aten/modes.h"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <array>
#include <memory>

#include "aten/autocast.h"
#include "aten/convert.h"
#include "values/error.h"
#include "values/names.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

namespace autocast = at::autocast;

thread_local std::vector<std::unique_ptr<c10::InferenceMode>> inference_modes;

/// The device type of an autocast function, which is CUDA's when the call has no more than `others`
/// arguments.
c10::DeviceType autocast_device(const Args& in, size_t others) {
  return in.size() > others ? to_device(*in.find(0, "device_type")).type() : at::kCUDA;
}

template <class Setter>
Value none_after(const Setter& set) {
  set();
  return {};
}

Value enter_inference_mode(const Args& in) {
  return none_after([&] { inference_modes.push_back(std::make_unique<c10::InferenceMode>(to_bool(in[0]))); });
}

Value exit_inference_mode(const Args& /*in*/) {
  if (inference_modes.empty()) raise("RuntimeError", "inference mode is left without having been entered");
  return none_after([] { inference_modes.pop_back(); });
}

}  // namespace

bool to_bool(const Value& value) {
  if (!value.is(Kind::Bool)) raise("TypeError", "expected a bool, but got " + type_name(value));
  return value.as_bool();
}

c10::ScalarType to_dtype(const Value& value) {
  if (!value.is(Kind::Dtype)) raise("TypeError", "expected a torch.dtype, but got " + type_name(value));
  return value.as_dtype();
}

size_t inference_mode_depth() { return inference_modes.size(); }

void unwind_inference_modes(size_t depth) {
  while (inference_modes.size() > depth) inference_modes.pop_back();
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
       [](const Args& in) { return none_after([&] { c10::GradMode::set_enabled(to_bool(in[0])); }); },
       kWrites},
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
         return none_after(
             [&] { autocast::set_autocast_enabled(autocast_device(in, 1), to_bool(in[in.size() - 1])); });
       },
       kWrites},
      {"torch.get_autocast_dtype", 1, 1, Kind::Dtype,
       [](const Args& in) { return Value::of_dtype(autocast::get_autocast_dtype(autocast_device(in, 0))); },
       kReads},
      {"torch.set_autocast_dtype", 2, 2, kNone,
       [](const Args& in) {
         return none_after([&] { autocast::set_autocast_dtype(autocast_device(in, 1), to_dtype(in[1])); });
       },
       kWrites},
      {"torch.is_autocast_cache_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(autocast::is_autocast_cache_enabled()); }, kReads},
      {"torch.set_autocast_cache_enabled", 1, 1, kNone,
       [](const Args& in) {
         return none_after([&] { autocast::set_autocast_cache_enabled(to_bool(in[0])); });
       },
       kWrites},
      {"torch.autocast_increment_nesting", 0, 0, Kind::Int,
       [](const Args&) { return Value::of_int(autocast::increment_nesting()); }, kWrites},
      {"torch.autocast_decrement_nesting", 0, 0, Kind::Int,
       [](const Args&) { return Value::of_int(autocast::decrement_nesting()); }, kWrites},
      {"torch.clear_autocast_cache", 0, 0, kNone,
       [](const Args&) { return none_after(autocast::clear_cache); }, kWrites},
  };
}

}  // namespace rushlight::runtime
