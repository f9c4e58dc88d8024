#pragma once

#include <string_view>

#include "codegen/cpu/machines.h"

namespace rushlight::runtime::jit {

enum class Mode : uint8_t { Off, Background, Always };

struct Settings {
  Mode mode = Mode::Background;
  codegen::Vectors vectors = codegen::Vectors::Portable;
  bool allows_winograd = true;

  /// Reads RUSHLIGHT_NATIVE, RUSHLIGHT_VECTORS and RUSHLIGHT_WINOGRAD. Raises ValueError for a bad value.
  static Settings from_environment();
};

std::string_view name_of(Mode mode);
std::string_view name_of(codegen::Vectors vectors);

}  // namespace rushlight::runtime::jit
