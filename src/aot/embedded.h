#pragma once

#include <string_view>

namespace rushlight::aot {

/// A file that cmake/Runtime.cmake has put in the library: `context.h` or `host.c` of the folder `runtime`,
/// or under a target's name the runtime's bitcode. It is empty if there was no Clang to make that.
std::string_view embedded(std::string_view name);

}  // namespace rushlight::aot
