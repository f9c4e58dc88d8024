#include "kernel/packing.h"

#include <algorithm>
#include <span>

namespace rushlight::kernel {
namespace {

using Axis = Packing::Axis;

/// Calls `visit` with the offset of each index, in row-major order.
template <class Visit>
void for_each_offset(std::span<const Axis> axes, Word offset, const Visit& visit) {
  if (axes.empty()) return visit(offset);
  for (Word i = 0; i < axes[0].count; ++i) {
    if (axes.size() == 1) {
      visit(offset + i * axes[0].stride);
    } else {
      for_each_offset(axes.subspan(1), offset + i * axes[0].stride, visit);
    }
  }
}

/// Calls `visit` for each row of each panel in turn, with its offset in the weight and its number of columns.
template <class Visit>
void for_each_row(const Packing& packing, const Visit& visit) {
  for_each_offset(packing.outer, packing.offset, [&](Word start) {
    for (Word first = 0; first < packing.columns.count; first += packing.panel) {
      const Word width = std::min(packing.panel, packing.columns.count - first);
      for_each_offset(packing.terms, start + first * packing.columns.stride,
                      [&](Word offset) { visit(offset, width); });
    }
  });
}

template <class Number>
void pack_numbers(const Number* weight, Number* row, const Packing& packing) {
  for_each_row(packing, [&, stride = packing.columns.stride](Word offset, Word width) {
    for (Word column = 0; column < width; ++column) row[column] = weight[offset + column * stride];
    std::fill(row + width, row + packing.panel, 0);
    row += packing.panel;
  });
}

template <class Number>
void unpack_numbers(Number* weight, const Number* row, const Packing& packing) {
  for_each_row(packing, [&, stride = packing.columns.stride](Word offset, Word width) {
    for (Word column = 0; column < width; ++column) weight[offset + column * stride] = row[column];
    row += packing.panel;
  });
}

}  // namespace

Word Packing::packed_bytes() const {
  Word bytes = (columns.count + panel - 1) / panel * panel * element_bytes;
  for (const Axis& axis : outer) bytes *= axis.count;
  for (const Axis& axis : terms) bytes *= axis.count;
  return bytes;
}

bool Packing::covers(Word count) const {
  std::vector<Axis> axes = outer;
  axes.push_back(columns);
  axes.insert(axes.end(), terms.begin(), terms.end());
  std::ranges::sort(axes, {}, &Axis::stride);
  Word covered = 1;
  for (const Axis& axis : axes) {
    if (axis.count > 1 && axis.stride != covered) return false;
    covered *= axis.count;
  }
  return offset == 0 && covered == count;
}

void pack(const void* weight, void* packed, const Packing& packing) {
  if (packing.element_bytes == sizeof(float))
    return pack_numbers(static_cast<const float*>(weight), static_cast<float*>(packed), packing);
  pack_numbers(static_cast<const double*>(weight), static_cast<double*>(packed), packing);
}

void unpack(void* weight, const void* packed, const Packing& packing) {
  if (packing.element_bytes == sizeof(float))
    return unpack_numbers(static_cast<float*>(weight), static_cast<const float*>(packed), packing);
  unpack_numbers(static_cast<double*>(weight), static_cast<const double*>(packed), packing);
}

}  // namespace rushlight::kernel
