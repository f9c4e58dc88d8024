#include "kernel/packing.h"

#include <algorithm>
#include <cstring>

namespace rushlight::kernel {
namespace {

/// The columns of a Linear's weight lie along memory, so packing it is a transposition.
void transpose_four_by_four(const float* from, Word from_stride, float* to, Word to_stride) {
  using Four = float __attribute__((vector_size(16)));
  Four in[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&in[i], from + i * from_stride, sizeof(Four));
  const Four low[] = {__builtin_shufflevector(in[0], in[1], 0, 4, 1, 5),
                      __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5)};
  const Four high[] = {__builtin_shufflevector(in[0], in[1], 2, 6, 3, 7),
                       __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7)};
  const Four out[] = {__builtin_shufflevector(low[0], low[1], 0, 1, 4, 5),
                      __builtin_shufflevector(low[0], low[1], 2, 3, 6, 7),
                      __builtin_shufflevector(high[0], high[1], 0, 1, 4, 5),
                      __builtin_shufflevector(high[0], high[1], 2, 3, 6, 7)};
  for (int i = 0; i < 4; ++i) std::memcpy(to + i * to_stride, &out[i], sizeof(Four));
}

template <class Number>
void pack_numbers(const Number* from, Number* to, const Packing& packing) {
  // A strip of this many columns fills a cache line in each packed row.
  constexpr Word kStrip = 64 / sizeof(Number);
  const auto [bytes, rows, columns, row_stride, column_stride, panel] = packing;
  const Word width = std::min(kStrip, panel);
  const Word padded = (columns + panel - 1) / panel * panel;
  for (Word first = 0; first < padded; first += width) {
    Number* strip = to + first / panel * rows * panel + first % panel;
    const Number* source = from + first * column_stride;
    Word row = 0;
    if constexpr (std::is_same_v<Number, float>) {
      for (; row_stride == 1 && width % 4 == 0 && first + width <= columns && row + 4 <= rows; row += 4) {
        for (Word column = 0; column < width; column += 4) {
          transpose_four_by_four(source + column * column_stride + row, column_stride,
                                 strip + row * panel + column, panel);
        }
      }
    }
    for (; row < rows; ++row) {
      for (Word column = 0; column < width; ++column) {
        strip[row * panel + column] =
            first + column < columns ? source[row * row_stride + column * column_stride] : 0;
      }
    }
  }
}

}  // namespace

void pack(const void* source, void* destination, const Packing& packing) {
  if (packing.element_bytes == sizeof(float)) {
    pack_numbers(static_cast<const float*>(source), static_cast<float*>(destination), packing);
  } else {
    pack_numbers(static_cast<const double*>(source), static_cast<double*>(destination), packing);
  }
}

}  // namespace rushlight::kernel
