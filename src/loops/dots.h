#pragma once

#include "loops/tiles.h"

namespace rushlight::loops {

/// Writes one turn of a tile whose factors are words: each word on the right, times those that it meets on
/// the left. With a `field_stride`, the fields of the right word have been unpacked, and lie so far apart.
void write_dots(Writer& writer, const schedule::Dots& dots, int64_t field_stride,
                std::span<const std::pair<Operand, Operand>> factors, std::span<const Id> sums);

/// The same for dots `in_digits`. The sums of all the low digits come first, and then those of the high ones.
void write_digit_dots(Writer& writer, const schedule::Dots& dots,
                      std::span<const std::pair<Operand, Operand>> factors, std::span<const Id> sums);

/// Stores each field of a word as a word of its own.
void unpack_word(Writer& writer, const schedule::Dots& dots, const Operand& from, const Operand& to,
                 int64_t field_stride);

}  // namespace rushlight::loops
