#pragma once

#include "lowering/tracing/generator_layout.h"
#include "lowering/tracing/operand.h"
#include "primitives/builder.h"

// MT19937, and the uniform and normal numbers that torch makes of its words, in primitives.

namespace rushlight::lowering {

/// How many to draw: `count`, which may be computed and may be 0. It is at most `room`, which is invariant
/// and positive. They come in a row of `room` elements or more, the rest of which mean nothing.
struct Amount {
  Node* count;
  Node* room;
};

/// A generator's state at one point of a program. Drawing moves it on.
class Twister {
 public:
  /// From a tensor that is laid out as generator_layout.h says.
  static Twister unpack(Builder& b, Node* state);
  static Twister seeded(Builder& b, Node* seed);
  Node* pack() const;

  /// `values` and then its own, to be carried through a branch or a loop.
  Nodes after(Nodes values) const;
  /// Takes its own back from the end of such values.
  void resume(const Nodes& values);

  /// Int32s, with 32 random bits each.
  Node* words(Amount amount);
  /// In [0, 1). A Float32 takes one word, and a Float64 two.
  Node* uniform(Element element, Amount amount);
  /// Standard normal Float64s. They come in pairs, and the generator keeps one that is left over.
  Node* normal_in_pairs(Amount amount);
  /// The same for 16 or more, which torch fills a contiguous tensor with in another way.
  Node* normal_in_blocks(Element element, Amount amount);

 private:
  Twister(Builder& b, const Nodes& parts) : b_(&b) { resume(parts); }

  Builder* b_;
  Node* block_ = nullptr;
  Node* place_ = nullptr;
  Node* has_spare_ = nullptr;
  Node* spare_high_ = nullptr;
  Node* spare_low_ = nullptr;
};

/// `count` elements of a row, from `first` on.
Node* part_of(Builder& b, Node* row, Node* first, Node* count, Node* step = nullptr);
/// One element of a row, as a scalar.
Node* item_at(Builder& b, Node* row, Node* place);
/// The row, with a scalar or a shorter row written at `first`.
Node* with_part(Builder& b, Node* row, Node* first, Node* part);

}  // namespace rushlight::lowering
