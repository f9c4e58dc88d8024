#include "libraries.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace rushlight::run {
namespace {

std::filesystem::path torch_folder() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&c10::DeviceTypeName), &library) == 0)
    throw std::runtime_error("cannot tell where torch's libraries are");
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
  const std::filesystem::path folder = torch_folder();
  bool needs_one = false;
  for (const auto& [served, name] : kLibraries) {
    if (served != type) continue;
    if (std::filesystem::exists(folder / name)) return load_library(folder / name);
    needs_one = true;
  }
  if (needs_one)
    throw std::runtime_error("the torch in " + folder.string() + " was built without " +
                             c10::DeviceTypeName(type));
}

}  // namespace rushlight::run
