#pragma once

#include <string>

#include "loops/program.h"

// The interface of librushlight_codegen.so. It is built with the library that loads it.

namespace rushlight::codegen {

/// The address of a function of the maths libraries that the process has loaded, or null.
using Resolver = void* (*)(const char* name);

/// One thread at a time may call these. They throw std::runtime_error.
struct Plugin {
  /// What an object file depends on besides its program: LLVM's version and the host's processor.
  std::string (*describe)();
  /// An object file that defines the kernel as `name`.
  std::string (*compile)(const loops::Program& program, const std::string& name, Resolver resolve);
  /// The same code for reading, as assembly or else as LLVM's IR.
  std::string (*show)(const loops::Program& program, Resolver resolve, bool as_assembly);
  /// The kernel stays in memory until the process ends.
  kernel::Kernel (*load)(const std::string& object, const std::string& name, Resolver resolve);
};

inline constexpr const char* kPluginFile = "librushlight_codegen.so";
/// The name of the plugin's one symbol, which is a Plugin.
inline constexpr const char* kPluginSymbol = "rushlight_codegen_plugin";

}  // namespace rushlight::codegen
