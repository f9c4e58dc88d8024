#pragma once

#include <compare>
#include <vector>

#include "kernel/abi.h"

namespace rushlight::kernel {

/// How a weight is laid out for a product: as [outer...][ceil(columns / panel)][terms...][panel][inner...],
/// padded with zeros. Each axis has its stride in the weight, in elements.
struct Packing {
  struct Axis {
    Word count = 1;
    Word stride = 0;
    auto operator<=>(const Axis&) const = default;
  };

  Word element_bytes = 0;
  /// Of the weight's first element that is packed.
  Word offset = 0;
  std::vector<Axis> outer;
  Axis columns;
  std::vector<Axis> terms;
  Word panel = 1;
  std::vector<Axis> inner;

  Word packed_bytes() const;
  /// Whether it holds each of so many elements in a row, so that they can be had back from it.
  bool covers(Word count) const;

  auto operator<=>(const Packing&) const = default;
};

void pack(const void* weight, void* packed, const Packing& packing);
void unpack(void* weight, const void* packed, const Packing& packing);

}  // namespace rushlight::kernel
