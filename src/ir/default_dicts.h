#pragma once

#include <array>
#include <string>

// A run-time dict has no fields. So a defaultdict that comes from Python has its factory in its class's name.

namespace rushlight::ir {

/// The built-in classes that such a factory can be.
inline constexpr std::array kFactories = {"dict", "list", "set", "int", "float"};

inline std::string default_dict_class(const char* factory) {
  return std::string("collections.defaultdict#") + factory;
}

}  // namespace rushlight::ir
