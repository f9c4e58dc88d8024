#pragma once

#include <string>

#include "codegen/cpu/standalone.h"

// The interface of librushlight_codegen.so. It is built with the library that loads it.

namespace rushlight::codegen {

/// The address of a function of the C library, or null.
using Resolver = void* (*)(const char* name);

/// One thread at a time may call these. They throw std::runtime_error.
struct Plugin {
  /// What an object file depends on besides its program: LLVM's version and the host's processor.
  std::string (*describe)();
  /// An object file that defines the kernel as `name`.
  std::string (*compile)(const loops::Program& program, const std::string& name);
  /// The same code for reading, as assembly or else as LLVM's IR. Without a target, it is for the host.
  std::string (*show)(const Standalone::Kernel& kernel, const Target* target, bool as_assembly);
  /// The kernel stays in memory until the process ends.
  kernel::Kernel (*load)(const std::string& object, const std::string& name, Resolver resolve);
  /// The bytes of a static archive.
  std::string (*archive)(const Standalone& library);
};

inline constexpr const char* kPluginFile = "librushlight_codegen.so";
/// The name of the plugin's one symbol, which is a Plugin.
inline constexpr const char* kPluginSymbol = "rushlight_codegen_plugin";

}  // namespace rushlight::codegen
