#pragma once

#include <array>
#include <span>
#include <vector>

#include "primitives/primitive.h"

namespace rushlight::codegen::gpu {

using primitives::Word;

/// Each index of `dimensions` adds the product of an element of each factor to an element of the result,
/// whose earlier contents do not count. The result overlaps no factor.
struct Product {
  struct Dimension {
    Word extent = 0;
    /// In elements. A factor's may be 0 or negative.
    std::array<Word, 2> factor_strides{};
    /// It is 0 for a dimension that is summed over.
    Word result_stride = 0;
    bool operator==(const Dimension&) const = default;
  };
  /// Two of `dimensions` that slide over one of a factor, as in a convolution: its index there is `stride`
  /// times that in `place`, which the result has, and `dilation` times that in `tap`, which is summed over.
  /// The strides above say the same.
  struct Window {
    Word factor = 0;
    Word place = 0;
    Word tap = 0;
    Word stride = 0;
    Word dilation = 0;
    bool operator==(const Window&) const = default;
  };

  /// Of the factors. The result has their `working_type`.
  primitives::Element element = primitives::Element::Float32;
  /// The addresses of the elements at index 0.
  std::array<Word, 2> factors{};
  Word result = 0;
  std::vector<Dimension> dimensions;
  std::vector<Window> windows;
  bool operator==(const Product&) const = default;
};

/// What one call of a program asks of its GPU. Launches and products take effect in order, and need not have
/// begun before the next `fetch`. Whatever these throw ends the call.
class Device {
 public:
  virtual ~Device() = default;

  /// Makes that output tensor, and gives the address of its data, or 0 if there is no memory.
  virtual Word allocate(Word number, std::span<const Word> sizes, std::span<const Word> strides) = 0;
  /// The same for temporaries, aligned to 64 bytes. It is asked at most once, and not for nothing.
  virtual Word scratch(Word bytes) = 0;
  /// Each argument of a kernel has 8 bytes. There is at least one block.
  virtual void launch(int kernel, Word blocks, int threads, std::span<const Word> arguments) = 0;
  virtual void multiply(Product product) = 0;
  /// Waits for all that has been asked so far, and copies from the scratch memory.
  virtual void fetch(Word address, std::span<char> into) = 0;
  /// Comes now and then in a loop, to look for an interrupt.
  virtual void poll() = 0;
};

}  // namespace rushlight::codegen::gpu
