#include "codegen/gpu/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <vector>

#include "codegen/gpu/program.h"

namespace rushlight::codegen::gpu {

void* find_function(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) throw std::runtime_error(std::string(name) + " was not found");
  return function;
}

Nvrtc::Nvrtc(void* library) : library_(library) {
  int major = 0;
  int minor = 0;
  check(Imported<int*, int*>(library, "nvrtcVersion")(&major, &minor));
  version_ = std::to_string(major) + "." + std::to_string(minor);
  // NVRTC opens this by its name alone, and in some wheels does not look beside itself.
  if (Dl_info own{}; dladdr(find_function(library, "nvrtcVersion"), &own) != 0) {
    const std::filesystem::path folder = std::filesystem::path(own.dli_fname).parent_path();
    dlopen((folder / ("libnvrtc-builtins.so." + version_)).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
}

void Nvrtc::check(int result) const {
  if (result == 0) return;
  const auto name_of = reinterpret_cast<const char* (*)(int)>(find_function(library_, "nvrtcGetErrorString"));
  throw std::runtime_error(name_of(result));
}

std::string Nvrtc::target_for(int architecture) const {
  int count = 0;
  check(count_architectures_(&count));
  std::vector<int> known(count);
  check(get_architectures_(known.data()));
  std::erase_if(known, [&](int each) { return each > architecture; });
  if (known.empty())
    throw std::runtime_error("NVRTC " + version_ + " has no code for sm_" + std::to_string(architecture));
  const int nearest = std::ranges::max(known);
  return (nearest == architecture ? "sm_" : "compute_") + std::to_string(nearest);
}

std::string Nvrtc::describe(int architecture) const {
  std::string text = "NVRTC " + version_ + " " + target_for(architecture);
  for (const char* option : kCompilerOptions) text.append(" ").append(option);
  return text;
}

std::string Nvrtc::compile(const std::string& source, int architecture) const {
  const std::string target = target_for(architecture);
  const std::string for_target = "--gpu-architecture=" + target;
  std::vector<const char*> options = {for_target.c_str()};
  options.insert(options.end(), std::begin(kCompilerOptions), std::end(kCompilerOptions));

  Handle program = nullptr;
  check(create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Handle, const Imported<Handle*>&> owner(&program, destroy_);
  const auto read = [&](const std::string& getter) {
    size_t size = 0;
    check(Imported<Handle, size_t*>(library_, (getter + "Size").c_str())(program, &size));
    std::string content(size, '\0');
    check(Imported<Handle, char*>(library_, getter.c_str())(program, content.data()));
    return content;
  };
  if (const int result = compile_(program, static_cast<int>(options.size()), options.data()); result != 0) {
    // The log ends with a null.
    if (const std::string log = read("nvrtcGetProgramLog"); log.size() > 1)
      throw std::runtime_error("NVRTC says: " + log.substr(0, log.size() - 1));
    check(result);
  }
  return read(target.starts_with("sm_") ? "nvrtcGetCUBIN" : "nvrtcGetPTX");
}

}  // namespace rushlight::codegen::gpu
