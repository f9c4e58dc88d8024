#pragma once

#include "schedule/values.h"

namespace rushlight::schedule {

/// Threads share out the batch. One row or matrix is never split, so a result does not depend on their
/// number.
Procedure plan_procedure(Values& values, const Node& node);

namespace radix {

/// A key's digits go above its place, in one int64.
inline constexpr int kDigits = 3;
inline constexpr int kDigitBits = 11;
inline constexpr int kPlaceBits = 31;

/// Whether a Sort goes by the digits of its keys.
bool suits(const Node& node);

}  // namespace radix

}  // namespace rushlight::schedule
