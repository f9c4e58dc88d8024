#pragma once

// A random number generator as a kernel sees it: a tensor of int64s.

namespace rushlight::lowering::generator_layout {

/// It begins with so many words of MT19937.
inline constexpr int kWords = 624;
/// Which of those is next. At `kWords` they are all used up, as they are after seeding.
inline constexpr int kPlace = kWords;
/// 1 if a normal number is left over from the last pair.
inline constexpr int kHasSpare = kPlace + 1;
/// That number is (high + low / kLowScale) / kHighScale, since no primitive reads the bits of a float.
inline constexpr int kSpareHigh = kPlace + 2;
inline constexpr int kSpareLow = kPlace + 3;
inline constexpr double kHighScale = 0x1p59;
inline constexpr double kLowScale = 0x1p62;
/// The rest are 0.
inline constexpr int kLength = 632;

}  // namespace rushlight::lowering::generator_layout
