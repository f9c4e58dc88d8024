#pragma once

#include <ATen/core/Tensor.h>

// From floats to codes and scales, as `rushlight::dequantize` takes them.

namespace rushlight::quantizing {

enum class Precision : uint8_t { BFloat16, Float16, Int8, Int4 };

struct Encoding {
  Precision precision = Precision::Int8;
  /// How many elements of the last dimension share a scale, or 0 if each channel has one.
  int64_t block = 0;
  /// With 16 bits these are the floats, and there are no scales. Zeros fill up a row's last block.
  at::Tensor codes;
  at::Tensor scales;
  /// The norm of the change, over that of the weight. Columns count by their importance.
  double error = 0;

  size_t bytes() const { return codes.nbytes() + (scales.defined() ? scales.nbytes() : 0); }
};

/// `values` is contiguous, finite, float32 and on the CPU. Its first `channel_rank` dimensions tell channels
/// apart. `importance` is undefined, or has the mean square of what each column is multiplied by.
Encoding encode(const at::Tensor& values, int channel_rank, Precision precision, int64_t block,
                const at::Tensor& importance);

}  // namespace rushlight::quantizing
