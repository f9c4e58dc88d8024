#pragma once

#include <string_view>

#include "codegen/cpu/machines.h"

namespace rushlight::runtime::jit {

enum class Mode : uint8_t { Off, Background, Always };

struct Settings {
  Mode mode = Mode::Background;
  codegen::Vectors vectors = codegen::Vectors::Portable;
  bool allows_winograd = true;
  bool fuses_on_gpus = false;
  bool allows_cuda_graphs = true;

  /// Reads RUSHLIGHT_NATIVE, RUSHLIGHT_VECTORS, RUSHLIGHT_WINOGRAD, RUSHLIGHT_GPU and RUSHLIGHT_CUDA_GRAPHS.
  /// Raises ValueError for a bad value.
  static Settings from_environment();
};

std::string_view name_of(Mode mode);
std::string_view name_of(codegen::Vectors vectors);

}  // namespace rushlight::runtime::jit
