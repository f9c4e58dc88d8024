#include "runtime/libraries.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>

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

}  // namespace

void load_library(const std::filesystem::path& path) {
  if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW) == nullptr)
    throw std::runtime_error(dlerror());
}

void load_backend(c10::DeviceType type) {
  // A ROCm build calls its devices "cuda" too.
  constexpr std::pair<c10::DeviceType, const char*> kLibraries[] = {
      {c10::kCUDA, "libtorch_cuda.so"}, {c10::kCUDA, "libtorch_hip.so"}, {c10::kXPU, "libtorch_xpu.so"}};
  bool needs_one = false;
  for (const auto& [served, name] : kLibraries) {
    if (served != type) continue;
    needs_one = true;
    const std::filesystem::path path = torch_folder() / name;
    if (!std::filesystem::exists(path)) continue;
    TORCH_CHECK(dlopen(path.c_str(), RTLD_NOW) != nullptr, dlerror());
    return;
  }
  TORCH_CHECK(!needs_one, "the torch in ", torch_folder().string(), " was built without ",
              c10::DeviceTypeName(type));
}

}  // namespace rushlight::runtime
