// The functions of `torch` that are not operators: its small types, and its global state.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Dispatch_v2.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "aten/builtins.h"
#include "aten/convert.h"
#include "aten/modes.h"
#include "values/error.h"
#include "values/libraries.h"
#include "values/names.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

Value make_size(const Args& in) {
  return of_ints(in.size() > 0 ? to_ints(Value::of_tuple(items_of(in[0]))) : std::vector<int64_t>(),
                 size_class());
}

Value make_device(const Args& in) {
  const Value* type = in.find(0, "type");
  if (type == nullptr) raise("TypeError", "device() needs a type");
  const c10::Device device = to_device(*type);
  const Value* index = in.given(1, "index");
  if (index == nullptr) return Value::of_device(device);
  if (device.has_index())
    raise("RuntimeError", "type (string) must not include an index because index was passed explicitly");
  if (to_index(*index) < 0) raise("RuntimeError", "Device index must not be negative");
  return Value::of_device({device.type(), static_cast<c10::DeviceIndex>(to_index(*index))});
}

Value finfo(const Args& in) {
  const c10::ScalarType dtype =
      c10::toRealValueType(in.size() > 0 ? to_dtype(in[0]) : c10::get_default_dtype_as_scalartype());
  if (!c10::isFloatingType(dtype))
    raise("TypeError", "torch.finfo() requires a floating point input type. Use torch.iinfo");
  return AT_DISPATCH_V2(
      dtype, "finfo", AT_WRAP([&] {
        using Limits = std::numeric_limits<scalar_t>;
        const auto real = [](double value) { return Value::of_float(value); };
        return Value::of_tuple(
            {Value::of_int(sizeof(scalar_t) * 8), real(Limits::epsilon()), real(Limits::max()),
             real(Limits::lowest()), real(Limits::min()), real(Limits::min()),
             real(std::pow(10, -Limits::digits10)), Value::of_str(torch_name(Value::of_dtype(dtype)))},
            ir::finfo_class());
      }),
      AT_EXPAND(AT_FLOATING_TYPES), at::kHalf, at::kBFloat16, AT_EXPAND(AT_FLOAT8_TYPES));
}

Value iinfo(const Args& in) {
  static const ClassRef type = make_tuple_class("torch.iinfo", {"bits", "max", "min", "dtype"});
  const c10::ScalarType dtype = to_dtype(in[0]);
  if (!c10::isIntegralType(dtype, /*includeBool=*/false))
    raise("TypeError", "torch.iinfo() requires an integer input type. Use torch.finfo");
  if (dtype == at::kUInt64) raise_int_overflow();
  const auto bits = static_cast<int>(c10::elementSize(dtype) * 8);
  const bool is_signed = c10::isSignedType(dtype);
  const auto most = static_cast<int64_t>((uint64_t{1} << (bits - (is_signed ? 1 : 0))) - 1);
  return Value::of_tuple({Value::of_int(bits), Value::of_int(most), Value::of_int(is_signed ? -most - 1 : 0),
                          Value::of_str(torch_name(in[0]))},
                         type);
}

template <class Action>
void with_generator(c10::Device device, const Action& action) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  action(generator);
}

Value manual_seed(const Args& in) {
  const auto seed = [&](at::Generator& generator) {
    generator.set_current_seed(static_cast<uint64_t>(in[0].as_int()));
  };
  if (!in[0].is(Kind::Int)) raise("TypeError", "manual_seed expected an int, but got " + type_name(in[0]));
  with_generator(at::kCPU, seed);
  const auto accelerator = at::getAccelerator(false);
  if (accelerator && at::globalContext().getAcceleratorHooksInterface(accelerator).isAvailable()) {
    // Python would replay an earlier seed over this one when it came to initialise the device.
    prepare_device(*accelerator);
    for (c10::DeviceIndex index = 0; index < at::accelerator::deviceCount(); ++index)
      with_generator({*accelerator, index}, seed);
  }
  return {};
}

Value get_rng_state(const Args& /*in*/) {
  at::Tensor state;
  with_generator(at::kCPU, [&](at::Generator& generator) { state = generator.get_state(); });
  return Value::of_tensor(std::move(state));
}

Value set_rng_state(const Args& in) {
  if (!in[0].is(Kind::Tensor)) raise("TypeError", "expected a torch.ByteTensor, but got " + type_name(in[0]));
  with_generator(at::kCPU, [&](at::Generator& generator) { generator.set_state(in[0].as_tensor()); });
  return {};
}

void holds_ints(const CallShape& /*call*/, CallSummary& summary) { summary.element = Kind::Int; }

void of_finfo(const CallShape& /*call*/, CallSummary& summary) {
  summary.items = {Kind::Int,   Kind::Float, Kind::Float, Kind::Float,
                   Kind::Float, Kind::Float, Kind::Float, Kind::Str};
}

void of_iinfo(const CallShape& /*call*/, CallSummary& summary) {
  summary.items = {Kind::Int, Kind::Int, Kind::Int, Kind::Str};
}

}  // namespace

std::vector<Routine> torch_builtins() {
  using ir::kReads;
  using ir::kWrites;
  constexpr Kind kBool = Kind::Bool;
  constexpr Kind kNone = Kind::None;
  std::vector<Routine> routines = {
      {"torch.Size", 0, 1, Kind::Tuple, make_size, ir::kPure, "", holds_ints},
      {"torch.device", 0, 2, Kind::Device, make_device, ir::kPure, "type index"},
      {"torch.finfo", 0, 1, Kind::Tuple, finfo, kReads, "", of_finfo},
      {"torch.iinfo", 1, 1, Kind::Tuple, iinfo, ir::kPure, "", of_iinfo},
      {"torch.get_default_dtype", 0, 0, Kind::Dtype,
       [](const Args&) { return Value::of_dtype(c10::get_default_dtype_as_scalartype()); }, kReads},
      {"torch.manual_seed", 1, 1, kNone, manual_seed, kWrites},
      {"torch.get_rng_state", 0, 0, Kind::Tensor, get_rng_state, kReads | ir::kAllocates},
      {"torch.set_rng_state", 1, 1, kNone, set_rng_state, kWrites, "new_state"},
      {"torch._C._get_deterministic_algorithms", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(at::globalContext().deterministicAlgorithms()); }, kReads},
  };
  for (const auto more : {mode_builtins, backend_builtins, device_builtins, library_builtins, copy_builtins,
                          generator_builtins, dual_builtins})
    std::ranges::copy(more(), std::back_inserter(routines));
  return routines;
}

}  // namespace rushlight::runtime
