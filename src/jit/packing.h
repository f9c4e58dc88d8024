#pragma once

#include "fusion/loops.h"

namespace rushlight::runtime::jit {

/// Copies a matrix of floats or doubles into the panels that `packing` describes.
void pack(const void* source, void* destination, const fusion::Packing& packing);

}  // namespace rushlight::runtime::jit
