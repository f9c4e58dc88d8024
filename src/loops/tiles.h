#pragma once

#include "loops/elements.h"
#include "schedule/dimensions.h"

// What the writers of contractions share.

namespace rushlight::loops {

using schedule::Operand;

/// Values for some variables of loops.
struct Bindings {
  std::vector<std::pair<int, Polynomial>> values;

  Bindings with(int variable, Polynomial value) const;
  Polynomial apply(Polynomial polynomial) const;
  Operand apply(const Operand& operand) const { return {operand.buffer, apply(operand.offset)}; }
  schedule::Decoding apply(schedule::Decoding decoding) const;
};

/// Takes a digit off `number` for each of the dimensions, the last first.
Bindings take_digits(Writer& writer, Polynomial& number, std::span<const schedule::Dimension> dimensions,
                     Bindings bindings = {});

/// Sums of products that are worked out side by side, in registers.
struct Tile {
  struct Term {
    int variable = 0;
    Writer::Range range;
  };
  /// Elements that are fetched ahead, `step` of them in each turn of the innermost loop.
  struct Stream {
    int buffer = -1;
    /// A variable with the offset of the next.
    Id next = -1;
    int64_t step = 0;
    /// The same is done in so many panels, which are `panel_stride` apart.
    int panels = 1;
    int64_t panel_stride = 0;
  };

  /// For each sum.
  std::vector<std::pair<Operand, Operand>> factors;
  /// Empty, or for each sum what makes its right factor. With `dots`, they make its scales instead.
  std::vector<schedule::Decoding> decodings;
  const schedule::Dots* dots = nullptr;
  /// If not 0, the right factors are unpacked words, whose fields are so far apart.
  int64_t field_stride = 0;
  /// Of the sums, where it is not the left factors'.
  std::optional<Element> element;
  std::vector<Term> terms;
  int unroll = 1;
  /// With several, the last term is a vector loop, and so is each sum.
  int term_lanes = 1;
  /// Whether different sums read one left element at different turns.
  bool slides = false;
  std::optional<Stream> stream;
};

inline int unroll_for(const schedule::Machine& machine, const Polynomial& terms) {
  return machine.unrolls_terms && terms.constant().value_or(1) % 4 == 0 ? 4 : 1;
}

/// A variable for each sum.
std::vector<Id> write_tile(Writer& writer, const Tile& tile);

/// Cuts a constant `length` into the fewest tiles of at most `most`, whose heights differ by at most one.
struct EvenTiles {
  EvenTiles(int64_t length, int64_t most)
      : count(schedule::divide_up(length, most)),
        low(static_cast<int>(length / count)),
        tall(length % count) {}

  /// `fill` is given the first row and the height of this one, and is called for each height.
  void write(Writer& writer, const Polynomial& number,
             const std::function<void(const Polynomial&, int)>& fill) const;

  int64_t count;
  int low;
  /// So many come first, with a row more.
  int64_t tall;
};

/// Does the epilogue's work on a sum, and stores the result.
void write_epilogue(Elements& elements, const schedule::Epilogue& epilogue, const Bindings& bindings, Id sum);

}  // namespace rushlight::loops
