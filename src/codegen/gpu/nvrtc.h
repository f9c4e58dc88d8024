#pragma once

#include <string>

// NVIDIA's compiler of CUDA C++, which is loaded and not linked.

namespace rushlight::codegen::gpu {

/// Throws std::runtime_error if the library, which is dlopen's, lacks it.
void* find_function(void* library, const char* name);

/// A function of a library whose header we do not include. Its enums are ints, and 0 is success.
template <class... Parameters>
class Imported {
 public:
  Imported(void* library, const char* name)
      : function_(reinterpret_cast<int (*)(Parameters...)>(find_function(library, name))) {}
  int operator()(Parameters... arguments) const { return function_(arguments...); }

 private:
  int (*function_)(Parameters...);
};

/// Each of these throws std::runtime_error if it fails. An architecture is a compute capability, such as 90.
class Nvrtc {
 public:
  /// NVRTC is this library, or one that it depends on.
  explicit Nvrtc(void* library);

  /// All that the result of `compile` depends on besides the source.
  std::string describe(int architecture) const;
  /// What the driver loads: a CUBIN, or PTX for a card that is newer than this NVRTC.
  std::string compile(const std::string& source, int architecture) const;

 private:
  using Handle = void*;

  /// "sm_90", or "compute_90" for PTX.
  std::string target_for(int architecture) const;
  void check(int result) const;

  void* library_;
  std::string version_;
  Imported<int*> count_architectures_{library_, "nvrtcGetNumSupportedArchs"};
  Imported<int*> get_architectures_{library_, "nvrtcGetSupportedArchs"};
  Imported<Handle*, const char*, const char*, int, const char* const*, const char* const*> create_{
      library_, "nvrtcCreateProgram"};
  Imported<Handle, int, const char* const*> compile_{library_, "nvrtcCompileProgram"};
  Imported<Handle*> destroy_{library_, "nvrtcDestroyProgram"};
};

}  // namespace rushlight::codegen::gpu
