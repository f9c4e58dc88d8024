#include "jit/gpu/platform.h"

#include <ATen/Context.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>

#include <atomic>
#include <climits>
#include <filesystem>

#include "cuda_pool/pool.h"

namespace rushlight::runtime::jit::gpu {
namespace {

struct Pretence {
  c10::DeviceType type;
  Platform platform;
};
/// None is destroyed, since kernels refer to it.
std::atomic<const Pretence*> pretence = nullptr;

const Platform* pretended(c10::DeviceType type) {
  const Pretence* given = pretence;
  return given != nullptr && given->type == type ? &given->platform : nullptr;
}

void* open(const std::filesystem::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
  return library;
}

/// A file in the folder of a library that is loaded.
std::filesystem::path beside(const char* library, const char* file) {
  char folder[PATH_MAX] = "";
  if (void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD)) dlinfo(loaded, RTLD_DI_ORIGIN, folder);
  return std::filesystem::path(folder) / file;
}

/// The one that torch ships, before any other of its version.
void* open_nvrtc() {
  const std::string name = "libnvrtc.so." + std::to_string(at::detail::getCUDAHooks().versionCUDART() / 1000);
  if (void* loaded = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return loaded;
  // A host with no Python may not have loaded it. This library of torch's depends on it, and knows its
  // folder.
  if (void* user = dlopen(beside("libtorch_cpu.so", "libcaffe2_nvrtc.so").c_str(), RTLD_LAZY | RTLD_LOCAL))
    return user;
  return open(name);
}

Platform load(const std::string& pretence) {
  Platform platform{.pretence = pretence};
  try {
    platform.driver.emplace(open(pretence.empty() ? "libcuda.so.1" : pretence));
    platform.nvrtc.emplace(pretence.empty() ? open_nvrtc() : open(pretence));
  } catch (const std::runtime_error& error) {
    platform.missing =
        std::string(platform.driver ? "NVRTC" : "the CUDA driver") + " cannot be loaded: " + error.what();
    return platform;
  }
  platform.pool_library =
      pretence.empty() ? dlopen(beside("librushlight.so", cuda_pool::kFile).c_str(), RTLD_NOW | RTLD_LOCAL)
                       : platform.driver->library;
  return platform;
}

}  // namespace

const Platform& Platform::of(c10::DeviceType type) {
  if (const Platform* platform = pretended(type)) return *platform;
  static const Platform& cuda = *new Platform(load(""));
  return cuda;
}

bool is_gpu(c10::DeviceType type) {
  // ROCm calls its devices "cuda" too.
  return type == c10::kCUDA ? !at::detail::getCUDAHooks().hasROCM() : pretended(type) != nullptr;
}

bool is_initialized(c10::DeviceType type) {
  if (type == c10::kCUDA && !at::detail::getCUDAHooks().isBuilt()) return false;
  auto* caching = dynamic_cast<c10::DeviceAllocator*>(&allocator_of(type));
  return caching == nullptr || caching->initialized();
}

c10::Device current_device(c10::DeviceType type) { return c10::impl::getDeviceGuardImpl(type)->getDevice(); }

c10::Stream current_stream(c10::Device device) {
  return c10::impl::getDeviceGuardImpl(device.type())->getStream(device);
}

c10::Allocator& allocator_of(c10::DeviceType type) {
  // This one is right after `torch.cuda.change_current_allocator` too.
  return type == c10::kCUDA ? *at::detail::getCUDAHooks().getCUDADeviceAllocator() : *c10::GetAllocator(type);
}

void pretend_gpu(const std::string& device_type, const std::string& library) {
  const c10::DeviceType type = c10::Device(device_type).type();
  TORCH_CHECK_VALUE(type == c10::kPrivateUse1,
                    "only a device that a test has registered can stand for a GPU");
  pretence = new Pretence{type, load(library)};
}

}  // namespace rushlight::runtime::jit::gpu
