#pragma once

#include "loops/tiles.h"

namespace rushlight::loops {

/// Writes one turn of a tile whose factors are words: each word on the right, times those that it meets on
/// the left.
void write_dots(Writer& writer, const schedule::Dots& dots,
                std::span<const std::pair<Operand, Operand>> factors, std::span<const Id> sums);

}  // namespace rushlight::loops
