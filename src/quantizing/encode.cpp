#include "quantizing/encode.h"

#include <ATen/Parallel.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

namespace rushlight::quantizing {
namespace {

using Floats = std::span<const float>;

/// The codes that a block's largest element is tried at. At most of them, it is clipped.
constexpr std::array<float, 16> kTrials = {-8.0F, -7.0F, -7.25F, -7.5F, -7.75F, -8.25F, -8.5F, -8.75F,
                                           -9.0F, -9.3F, -9.7F,  -6.6F, 6.6F,   7.0F,   7.35F, 7.7F};
/// A smaller scale would have no reciprocal.
constexpr float kSmallestScale = 0x1p-120F;

/// To the nearest int of the range, in a form that compilers put in vectors.
float round_within(float x, float low, float high) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (std::min(std::max(x, low), high) + kNoFraction) - kNoFraction;
}

float largest_size(Floats block) {
  // The bits of sizes are in their order, and compilers put a maximum of ints in vectors.
  int32_t largest = 0;
  for (const float x : block) largest = std::max(largest, std::bit_cast<int32_t>(x) & INT32_MAX);
  return std::bit_cast<float>(largest);
}

/// The least that clips no element, or one of the next few if a short block happens to fit its steps better.
c10::BFloat16 scale_of_bytes(Floats block, const float* importance) {
  constexpr size_t kScales = 8;
  constexpr size_t kLongestSearched = 64;
  const uint32_t least = (std::bit_cast<uint32_t>(largest_size(block) / 127) + 0xffffU) >> 16U;
  const auto scale = [least](size_t trial) {
    return c10::BFloat16(static_cast<uint16_t>(least + trial), c10::BFloat16::from_bits());
  };
  if (block.size() > kLongestSearched || scale(0) < kSmallestScale) return scale(0);
  std::array<float, kScales> inverses{};
  std::array<float, kScales> noises{};
  for (size_t trial = 0; trial < kScales; ++trial) inverses[trial] = 1.0F / static_cast<float>(scale(trial));
  for (size_t i = 0; i < block.size(); ++i) {
    for (size_t trial = 0; trial < kScales; ++trial) {
      const float steps = block[i] * inverses[trial];
      const float change = steps - round_within(steps, -127, 127);
      noises[trial] += importance[i] * change * change;
    }
  }
  for (size_t trial = 0; trial < kScales; ++trial) {
    const float ratio = inverses[0] / inverses[trial];
    noises[trial] *= ratio * ratio;
  }
  return scale(std::ranges::min_element(noises) - noises.begin());
}

/// Each trial gives codes, for which least squares give a scale. The trials run side by side.
c10::BFloat16 scale_of_nibbles(Floats block, const float* importance) {
  const float size = largest_size(block);
  if (size < kSmallestScale) return 0.0F;
  const float largest = std::ranges::count(block, size) > 0 ? size : -size;
  const float inverse = 1 / largest;
  std::array<float, kTrials.size()> matches{};
  std::array<float, kTrials.size()> norms{};
  for (size_t i = 0; i < block.size(); ++i) {
    const float x = block[i] * inverse;
    for (size_t trial = 0; trial < kTrials.size(); ++trial) {
      const float code = round_within(x * kTrials[trial], -8, 7);
      matches[trial] += importance[i] * code * x;
      norms[trial] += importance[i] * code * code;
    }
  }
  size_t best = 0;
  const auto gain = [&](size_t trial) { return matches[trial] * matches[trial] / norms[trial]; };
  for (size_t trial = 1; trial < kTrials.size(); ++trial) {
    if (gain(trial) > gain(best)) best = trial;
  }
  return largest * (matches[best] / norms[best]);
}

/// The sum of squares of `values`, weighted.
float energy(Floats values, const float* importance) {
  constexpr size_t kLanes = 8;
  std::array<float, kLanes> sums{};
  size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane)
      sums[lane] += importance[i + lane] * values[i + lane] * values[i + lane];
  }
  for (; i < values.size(); ++i) sums[0] += importance[i] * values[i] * values[i];
  float total = 0;
  for (const float sum : sums) total += sum;
  return total;
}

/// Encodes the blocks of a channel, one at a time.
class BlockCoder {
 public:
  BlockCoder(bool is_packed, size_t length) : is_packed_(is_packed), codes_(length), changes_(length) {}

  /// Writes the block's codes, and gives its scale.
  c10::BFloat16 encode(Floats block, const float* importance, int8_t* bytes) {
    const c10::BFloat16 stored =
        is_packed_ ? scale_of_nibbles(block, importance) : scale_of_bytes(block, importance);
    const float scale = stored;
    const float inverse = std::abs(scale) < kSmallestScale ? 0 : 1 / scale;
    const float low = is_packed_ ? -8 : -127;
    const float high = is_packed_ ? 7 : 127;
    // Sums are in units of the scale, so that no square leaves float32's range.
    for (size_t i = 0; i < block.size(); ++i) {
      codes_[i] = round_within(block[i] * inverse, low, high);
      changes_[i] = block[i] * inverse - codes_[i];
    }
    noise += static_cast<double>(scale) * scale * energy(changes_, importance);
    signal += static_cast<double>(scale) * scale * energy(codes_, importance);
    const size_t count = is_packed_ ? block.size() / 2 : block.size();
    const auto code = [codes = codes_.data()](size_t i) { return static_cast<int32_t>(codes[i]); };
    if (is_packed_) {
      for (size_t i = 0; i < count; ++i)
        bytes[i] = static_cast<int8_t>((code(i) & 15) + 16 * code(i + count));
    } else {
      for (size_t i = 0; i < count; ++i) bytes[i] = static_cast<int8_t>(code(i));
    }
    return stored;
  }

  double noise = 0;
  double signal = 0;

 private:
  bool is_packed_;
  std::vector<float> codes_;
  std::vector<float> changes_;
};

double relative_error(double noise, double signal) { return signal > 0 ? std::sqrt(noise / signal) : 0; }

Encoding encode_floats(const at::Tensor& values, Precision precision) {
  const at::Tensor codes = values.to(precision == Precision::BFloat16 ? at::kBFloat16 : at::kHalf);
  const auto size = values.norm().item<double>();
  const auto change = codes.to(at::kFloat).sub_(values).norm().item<double>();
  return {.precision = precision, .codes = codes, .error = relative_error(change * change, size * size)};
}

}  // namespace

Encoding encode(const at::Tensor& values, int channel_rank, Precision precision, int64_t block,
                const at::Tensor& importance) {
  if (precision < Precision::Int8) return encode_floats(values, precision);
  const bool is_packed = precision == Precision::Int4;
  const int64_t padding = block > 0 ? (block - values.size(-1) % block) % block : 0;
  const auto padded = [&](const at::Tensor& rows) {
    return padding > 0 ? at::constant_pad_nd(rows, {0, padding}) : rows;
  };
  const at::Tensor source = padded(values);
  std::vector<int64_t> code_shape = source.sizes().vec();
  std::vector<int64_t> scale_shape = code_shape;
  if (is_packed) code_shape.back() /= 2;
  if (block > 0) {
    scale_shape.back() /= block;
  } else {
    std::fill(scale_shape.begin() + channel_rank, scale_shape.end(), 1);
  }
  Encoding made{precision, block,
                at::empty(code_shape, source.options().dtype(is_packed ? at::kByte : at::kChar)),
                at::empty(scale_shape, source.options().dtype(at::kBFloat16))};

  const int64_t channels = c10::multiply_integers(source.sizes().slice(0, channel_rank));
  const int64_t channel_length = source.numel() / channels;
  const int64_t length = block > 0 ? block : channel_length;
  const at::Tensor weights =
      (importance.defined() ? padded(importance) : at::ones({source.size(-1)}, source.options()))
          .repeat({channel_length / source.size(-1)});
  const auto* floats = source.const_data_ptr<float>();
  const auto* importances = weights.const_data_ptr<float>();
  auto* bytes = static_cast<int8_t*>(made.codes.mutable_data_ptr());
  auto* scales = made.scales.mutable_data_ptr<c10::BFloat16>();
  // A sum for each channel makes the error, and so each choice, the same on any number of threads.
  std::vector<std::pair<double, double>> sums(channels);
  at::parallel_for(0, channels, 1 + (1 << 15) / channel_length, [&](int64_t begin, int64_t end) {
    BlockCoder coder(is_packed, length);
    for (int64_t channel = begin; channel < end; ++channel) {
      for (int64_t column = 0; column < channel_length; column += length) {
        const int64_t start = channel * channel_length + column;
        scales[start / length] = coder.encode(Floats(floats + start, length), importances + column,
                                              bytes + (is_packed ? start / 2 : start));
      }
      sums[channel] = {std::exchange(coder.noise, 0), std::exchange(coder.signal, 0)};
    }
  });
  double noise = 0;
  double signal = 0;
  for (const auto& sum : sums) {
    noise += sum.first;
    signal += sum.second;
  }
  made.error = relative_error(noise, signal);
  return made;
}

}  // namespace rushlight::quantizing
