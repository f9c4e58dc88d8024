#pragma once

#include <cstdint>

// A loop is often there to save memory, so its rows are taken a bounded number at a time.

namespace rushlight::passes {

/// The most elements in the rows of one batch.
inline constexpr int64_t kBatchElements = 1 << 12;
/// The most, were each row to be broadcast against the largest other tensor that a turn reads.
inline constexpr int64_t kBroadcastElements = 1 << 24;

}  // namespace rushlight::passes
