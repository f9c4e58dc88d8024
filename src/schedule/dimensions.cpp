#include "schedule/dimensions.h"

#include <bit>

namespace rushlight::schedule {
namespace {

/// Threads divide a vector loop at multiples of this.
constexpr int64_t kVectorChunk = 256;
constexpr int kShortestChunk = 16;
constexpr int64_t kEnoughTasks = 16;
/// A float32 sum takes this many terms in each lane, and is then added to one in float64.
constexpr int64_t kLongestSingleSum = 32;
constexpr int64_t kMostBlocks = 64;
constexpr int64_t kSmallestBlock = 16384;
/// A turn cheaper than this would wait for the last one's addition.
constexpr int64_t kCheapTurn = 20;

/// No more lanes than the dimension can fill.
int fit_lanes(int lanes, const Dimension& dimension) {
  const auto extent = static_cast<uint64_t>(dimension.extent.constant().value_or(lanes));
  return static_cast<int>(std::min<uint64_t>(lanes, std::bit_ceil(extent)));
}

/// The innermost dimension, unless it is as short as a point's coordinates.
size_t vector_dimension(const Dimensions& dimensions) {
  const size_t last = dimensions.size() - 1;
  const bool is_tiny = dimensions[last].extent.constant().value_or(5) <= 4;
  return is_tiny && last > 0 && dimensions[last - 1].hint >= 16 ? last - 1 : last;
}

}  // namespace

Count count_of(std::span<const Dimension> dimensions) {
  Count count;
  for (const Dimension& dimension : dimensions)
    count = {count.exact * dimension.extent, count.hint * dimension.hint};
  return count;
}

Polynomial count_bound(std::span<const Dimension> dimensions) {
  Polynomial count = 1;
  for (const Dimension& dimension : dimensions) count = count * dimension.bound;
  return count;
}

Loops spread_out(const Values& values, Loops loops, int lanes, const std::optional<Polynomial>& cost,
                 bool needs_last_lanes) {
  Dimensions& dimensions = loops.dimensions;
  if (dimensions.empty()) return loops;
  Dimension& vector = needs_last_lanes ? dimensions.back() : dimensions[vector_dimension(dimensions)];
  vector.lanes = fit_lanes(lanes, vector);
  if (!cost || !values.may_thread(count_of(dimensions).exact * *cost)) return loops;

  // Where each element is a long sum, a single vector is worth a task.
  const int64_t chunk = values.hint(*cost) >= kVectorChunk ? std::max(lanes, kShortestChunk) : kVectorChunk;
  const auto unit_of = [chunk,
                        vector_variable = lanes > 1 ? vector.variable : 0](const Dimension& dimension) {
    return dimension.variable == vector_variable ? chunk : 1;
  };
  const auto tasks_of = [&](const Dimension& dimension) {
    return std::min(dimension.hint / unit_of(dimension), kEnoughTasks);
  };
  const auto split = std::ranges::max_element(dimensions, {}, tasks_of);
  std::rotate(dimensions.begin(), split, split + 1);
  const int64_t unit = unit_of(dimensions[0]);
  if (dimensions[0].extent.constant().value_or(unit + 1) > unit)
    loops.threads = Threads{unit, count_of(std::span(dimensions).subspan(1)).exact * *cost * unit};
  return loops;
}

Fold plan_fold(Loops loops, std::span<const Node* const> reductions, int lanes, int64_t cost) {
  Dimensions& dimensions = loops.dimensions;
  const size_t level = lanes > 1 ? vector_dimension(dimensions) : dimensions.size() - 1;
  Dimension& vector = dimensions[level];
  if (lanes > 1)
    vector.lanes = fit_lanes(vector.hint >= 8 * lanes && cost < kCheapTurn ? 2 * lanes : lanes, vector);
  const Count count = count_of(dimensions);
  const int64_t stretch = kLongestSingleSum * vector.lanes;
  Fold fold{.loops = std::move(loops), .stretch = stretch, .stretched = level};
  const auto widens = [&](const Node* reduction) {
    return running_type(fold, *reduction) != reduction->element;
  };
  if (std::ranges::none_of(reductions, widens) || (count.exact.constant() && count.hint <= stretch))
    fold.stretch = 0;
  return fold;
}

Fold plan_total(Values& values, Loops loops, std::span<const Node* const> reductions, int lanes,
                int64_t cost) {
  const Polynomial count = count_of(loops.dimensions).exact;
  Fold fold = plan_fold(std::move(loops), reductions, lanes, cost);
  if (count.constant().value_or(kSmallestBlock + 1) <= kSmallestBlock) return fold;
  Fold::Blocks& blocks =
      fold.blocks.emplace(Fold::Blocks{kMostBlocks, kSmallestBlock, fold.stretched == 0 ? kVectorChunk : 1});
  for (const Node* reduction : reductions) {
    blocks.partials.push_back(
        values.memory.add_temporary(running_type(fold, *reduction), kMostBlocks, kMostBlocks));
    values.memory.touch(blocks.partials.back());
  }
  if (values.may_thread(count * cost)) blocks.threaded_cost = cost;
  return fold;
}

}  // namespace rushlight::schedule
