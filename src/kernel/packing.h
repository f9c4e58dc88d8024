#pragma once

#include <compare>

#include "kernel/abi.h"

namespace rushlight::kernel {

/// The right operand of a product, laid out as [ceil(columns / panel)][rows][panel] and padded with zeros.
struct Packing {
  Word element_bytes;
  Word rows;
  Word columns;
  Word row_stride;
  Word column_stride;
  Word panel;

  auto operator<=>(const Packing&) const = default;
};

/// Copies a matrix of floats or doubles into the panels that `packing` describes.
void pack(const void* source, void* destination, const Packing& packing);

}  // namespace rushlight::kernel
