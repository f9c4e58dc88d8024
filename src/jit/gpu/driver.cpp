#include "jit/gpu/driver.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>

#include "codegen/gpu/program.h"

namespace rushlight::runtime::jit::gpu {
namespace {

/// Of CUdevice_attribute.
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

}  // namespace

void Driver::check(int result) const {
  if (result == 0) return;
  const char* text = nullptr;
  get_error_string(result, &text);
  // The runtime, whose codes torch gives, numbers its errors as the driver does.
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, result,
                              std::string("CUDA error: ") + (text != nullptr ? text : "unknown error"));
}

int Driver::architecture_of(c10::DeviceIndex device) const {
  int card = 0;
  int major = 0;
  int minor = 0;
  check(get_device(&card, device));
  check(get_attribute(&major, kCapabilityMajor, card));
  check(get_attribute(&minor, kCapabilityMinor, card));
  return 10 * major + minor;
}

Module Driver::load(const std::string& image, int kernel_count, c10::DeviceIndex device) const {
  const RelaxedCapture relaxed(*this);
  Module module;
  int card = 0;
  check(get_device(&card, device));
  check(retain_primary_context(&module.context, card));
  Handle before = nullptr;
  check(get_context(&before));
  check(set_context(module.context));
  const auto restore = c10::make_scope_exit([&] { set_context(before); });
  Handle loaded = nullptr;
  check(load_module(&loaded, image.c_str()));
  // The driver loads lazily. Asking for each kernel now keeps that out of the first launch.
  for (int kernel = 0; kernel < kernel_count; ++kernel)
    check(
        get_function(&module.kernels.emplace_back(), loaded, codegen::gpu::Program::name_of(kernel).c_str()));
  return module;
}

void Driver::ensure_context(const Module& module) const {
  Handle current = nullptr;
  check(get_context(&current));
  if (current == nullptr) check(set_context(module.context));
}

}  // namespace rushlight::runtime::jit::gpu
