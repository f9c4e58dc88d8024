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

/// Calls `move` with the offset of each element in the weight, and its place in the packed copy.
template <class Move>
void for_each_element(const Packing& packing, const Move& move) {
  std::vector<Word> word;
  for_each_offset(packing.inner, 0, [&](Word offset) { word.push_back(offset); });
  const Word parts = std::ssize(word);
  Word row = 0;
  for_each_row(packing, [&, stride = packing.columns.stride](Word offset, Word width) {
    for (Word part = 0; part < parts; ++part) {
      const Word first = offset + word[part];
      for (Word column = 0; column < width; ++column)
        move(first + column * stride, row + column * parts + part);
    }
    row += packing.panel * parts;
  });
}

/// Calls `visit` with an unsigned int of this size.
template <class Visit>
void with_bits(Word bytes, const Visit& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

}  // namespace

Word Packing::packed_bytes() const {
  Word bytes = (columns.count + panel - 1) / panel * panel * element_bytes;
  for (const Axis& axis : outer) bytes *= axis.count;
  for (const Axis& axis : terms) bytes *= axis.count;
  for (const Axis& axis : inner) bytes *= axis.count;
  return bytes;
}

bool Packing::covers(Word count) const {
  std::vector<Axis> axes = outer;
  axes.push_back(columns);
  axes.insert(axes.end(), terms.begin(), terms.end());
  axes.insert(axes.end(), inner.begin(), inner.end());
  std::ranges::sort(axes, {}, &Axis::stride);
  Word covered = 1;
  for (const Axis& axis : axes) {
    if (axis.count > 1 && axis.stride != covered) return false;
    covered *= axis.count;
  }
  return offset == 0 && covered == count;
}

void pack(const void* weight, void* packed, const Packing& packing) {
  if (packing.columns.count % packing.panel != 0)
    std::fill_n(static_cast<char*>(packed), packing.packed_bytes(), 0);
  with_bits(packing.element_bytes, [&]<class Bits>(Bits) {
    for_each_element(packing, [from = static_cast<const Bits*>(weight), to = static_cast<Bits*>(packed)](
                                  Word offset, Word place) { to[place] = from[offset]; });
  });
}

void unpack(void* weight, const void* packed, const Packing& packing) {
  with_bits(packing.element_bytes, [&]<class Bits>(Bits) {
    for_each_element(packing, [from = static_cast<const Bits*>(packed), to = static_cast<Bits*>(weight)](
                                  Word offset, Word place) { to[offset] = from[place]; });
  });
}

}  // namespace rushlight::kernel
