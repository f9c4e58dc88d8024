#include "values/libraries.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace rushlight::runtime {
namespace {

std::filesystem::path torch_folder() {
  Dl_info library{};
  TORCH_CHECK(dladdr(reinterpret_cast<void*>(&c10::DeviceTypeName), &library) != 0,
              "cannot tell where torch's libraries are");
  return std::filesystem::path(library.dli_fname).parent_path();
}

// A ROCm build calls its devices "cuda" too.
constexpr std::pair<c10::DeviceType, const char*> kLibraries[] = {
    {c10::kCUDA, "libtorch_cuda.so"}, {c10::kCUDA, "libtorch_hip.so"}, {c10::kXPU, "libtorch_xpu.so"}};

std::atomic<DeviceInitializer> device_initializer = nullptr;

bool has_cuda_driver() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  return (visible == nullptr || *visible != '\0') && dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
}

/// Torch looks for a device's hooks once, which a convolution on the CPU is enough to cause, and keeps
/// stubs for good if it finds none. Its autograd engine likewise counts the devices once. So the libraries
/// must be there before the host's first line. Only the CUDA build is common on machines with no such device,
/// and it takes long to load.
[[gnu::constructor]] void load_backends_early() {
  for (const auto& [type, name] : kLibraries) {
    const std::filesystem::path path = torch_folder() / name;
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) continue;
    // `open_backend` reports a failure, if the device is ever asked for.
    if (path.filename() != "libtorch_cuda.so" || has_cuda_driver()) dlopen(path.c_str(), RTLD_NOW);
  }
}

void open_backend(c10::DeviceType type) {
  bool needs_one = false;
  for (const auto& [served, name] : kLibraries) {
    if (served != type) continue;
    needs_one = true;
    const std::filesystem::path path = torch_folder() / name;
    if (!std::filesystem::exists(path)) continue;
    TORCH_CHECK(dlopen(path.c_str(), RTLD_NOW) != nullptr, dlerror());
    TORCH_CHECK(type != c10::kCUDA || at::detail::getCUDAHooks().isBuilt(),
                "CUDA cannot be used: when the process began, there was no NVIDIA driver (libcuda.so.1) or "
                "CUDA_VISIBLE_DEVICES was empty");
    return;
  }
  TORCH_CHECK(!needs_one, "the torch in ", torch_folder().string(), " was built without ",
              c10::DeviceTypeName(type));
}

}  // namespace

void load_library(const std::filesystem::path& path) {
  if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW) == nullptr)
    throw std::runtime_error(dlerror());
}

void load_backend(c10::DeviceType type) {
  open_backend(type);
  try {
    prepare_device(type);
  } catch (const c10::Error&) {
    throw;
  } catch (const std::exception& error) {
    TORCH_CHECK(false, error.what());
  }
}

void prepare_device(c10::DeviceType type) {
  static std::array<std::atomic<bool>, c10::COMPILE_TIME_MAX_DEVICE_TYPES> prepared;
  std::atomic<bool>& is_prepared = prepared.at(static_cast<size_t>(type));
  if (type == c10::kCPU || is_prepared) return;
  const DeviceInitializer initialize = device_initializer;
  if (initialize == nullptr) open_backend(type);
  if (initialize == nullptr || initialize(type)) is_prepared = true;
}

void set_device_initializer(DeviceInitializer initializer) { device_initializer = initializer; }

}  // namespace rushlight::runtime
