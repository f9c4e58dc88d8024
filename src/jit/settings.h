#pragma once

#include <string_view>

#include "fusion/loops.h"

namespace rushlight::runtime::jit {

enum class Mode : uint8_t { Off, Background, Always };

struct Settings {
  Mode mode = Mode::Background;
  fusion::Target target;

  /// Reads RUSHLIGHT_NATIVE and RUSHLIGHT_VECTORS. Raises ValueError for a bad value.
  static Settings from_environment();
};

std::string_view name_of(Mode mode);
std::string_view name_of(fusion::Target target);

}  // namespace rushlight::runtime::jit
