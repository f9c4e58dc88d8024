#pragma once

#include "codegen/cpu/standalone.h"

namespace rushlight::codegen {

/// The bytes of its static archive.
std::string write_library(const Standalone& library);

}  // namespace rushlight::codegen
