// The built-ins behind `with torch.device(...)`, `torch.cuda.device` and their kin.

#include <ATen/DeviceAccelerator.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <array>

#include "aten/default_device.h"
#include "aten/modes.h"
#include "aten/thread_modes.h"
#include "values/error.h"
#include "values/libraries.h"
#include "values/names.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

/// Stands for whichever accelerator torch has.
constexpr c10::DeviceType kAccelerator = c10::DeviceType::COMPILE_TIME_MAX_DEVICE_TYPES;

c10::impl::VirtualGuardImpl guard_of(c10::DeviceType type) {
  if (type == kAccelerator) type = at::getAccelerator(/*checked=*/true).value_or(c10::kCPU);
  prepare_device(type);
  return {type};
}

template <c10::DeviceType kType>
Value current_index(const Args& /*in*/) {
  return Value::of_int(guard_of(kType).getDevice().index());
}

/// Gives the index that was current. Leaving a block is `kLazy`: it makes no context on a device that had
/// none.
template <c10::DeviceType kType, bool kLazy>
Value exchange_index(const Args& in) {
  const int64_t index = to_index(in[0]);
  if (index < 0 && kType != kAccelerator) return Value::of_int(-1);
  if (!std::in_range<c10::DeviceIndex>(index)) raise("RuntimeError", "Overflow when unpacking DeviceIndex");
  const c10::impl::VirtualGuardImpl guard = guard_of(kType);
  const c10::Device before = guard.getDevice();
  static const std::array<char, c10::COMPILE_TIME_MAX_DEVICE_TYPES> keys{};
  before_changing(&keys.at(static_cast<size_t>(guard.type())), [before] {
    return [before] { c10::impl::VirtualGuardImpl(before.type()).uncheckedSetDevice(before); };
  });
  const c10::Device wanted(guard.type(), static_cast<c10::DeviceIndex>(index));
  kLazy ? guard.uncheckedSetDevice(wanted) : guard.setDevice(wanted);
  return Value::of_int(before.index());
}

Value get_default_device(const Args& /*in*/) {
  const c10::Device device = default_device().value_or(c10::kCPU);
  return Value::of_device(device.has_index() || device.is_cpu() || device.is_meta()
                              ? device
                              : guard_of(device.type()).getDevice());
}

Value enter_device(const Args& in) {
  push_default_device(to_device(in[0]));
  return {};
}

Value exit_device(const Args& /*in*/) {
  if (default_device_depth() == 0) raise("RuntimeError", "a device is left without having been entered");
  unwind_default_devices(default_device_depth() - 1);
  return {};
}

}  // namespace

std::vector<Routine> device_builtins() {
  using ir::kReads;
  using ir::kWrites;
  constexpr Kind kInt = Kind::Int;
  return {
      {"torch.device.enter", 1, 1, Kind::None, enter_device, kWrites},
      {"torch.device.exit", 0, 0, Kind::None, exit_device, kWrites},
      {"torch.get_default_device", 0, 0, Kind::Device, get_default_device, kReads},
      {"torch.cuda.current_device", 0, 0, kInt, current_index<c10::kCUDA>, kReads},
      {"torch.cuda._exchange_device", 1, 1, kInt, exchange_index<c10::kCUDA, false>, kReads | kWrites},
      {"torch.cuda._maybe_exchange_device", 1, 1, kInt, exchange_index<c10::kCUDA, true>, kReads | kWrites},
      {"torch.xpu.current_device", 0, 0, kInt, current_index<c10::kXPU>, kReads},
      {"torch.xpu._exchange_device", 1, 1, kInt, exchange_index<c10::kXPU, false>, kReads | kWrites},
      {"torch.xpu._maybe_exchange_device", 1, 1, kInt, exchange_index<c10::kXPU, true>, kReads | kWrites},
      {"torch._C._accelerator_getDeviceIndex", 0, 0, kInt, current_index<kAccelerator>, kReads},
      {"torch._C._accelerator_exchangeDevice", 1, 1, kInt, exchange_index<kAccelerator, false>,
       kReads | kWrites},
      {"torch._C._accelerator_maybeExchangeDevice", 1, 1, kInt, exchange_index<kAccelerator, true>,
       kReads | kWrites},
  };
}

}  // namespace rushlight::runtime
