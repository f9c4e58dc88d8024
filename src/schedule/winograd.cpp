#include "schedule/winograd.h"

namespace rushlight::schedule {
namespace {

/// In vector multiply-adds, the transform of one vector of a patch, of a filter and of the sums.
constexpr int64_t kPatchCost = 260;
constexpr int64_t kFilterCost = 200;
constexpr int64_t kSumCost = 220;
/// The part of the direct convolution's cost that it must stay under, in hundredths.
constexpr int64_t kWorthwhile = 80;
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kMostSharedPatches = 64;
/// A multiple of the rows of any tile.
constexpr int64_t kBlockPatches = 12;
/// In channels.
constexpr int64_t kChunk = 64;
/// In elements. Planes that are a power of two apart would fall in the same sets of the cache.
constexpr int64_t kGap = 16;

/// Finds the loops. Each of the window's goes through the image as one of the result's does.
std::optional<Winograd> recognise(Values& values, const Contraction& contraction, const LaneChoice& choice) {
  const Contraction::Side& image = contraction.sides[1 - choice.right];
  const Contraction::Side& filters = contraction.sides[choice.right];
  Dimensions terms = contraction.terms;
  sort_by_stride(values, terms, image);
  if (terms.size() != 3 || terms[0].extent != 3 || terms[1].extent != 3 || !terms[2].extent.constant() ||
      image.stride(terms[2]) != 1 || image.has(choice.columns) || !choice.columns.extent.constant())
    return std::nullopt;
  Winograd plan{.node = &contraction.node,
                .taps = {terms[0].variable, terms[1].variable},
                .channels = terms[2],
                .columns = choice.columns};
  for (const Dimension& loop : contraction.free) {
    if (loop.variable == choice.columns.variable) continue;
    if (filters.has(loop)) return std::nullopt;
    if (plan.height.hint == 0 && image.stride(loop) == image.stride(terms[0])) {
      plan.height = loop;
    } else if (plan.width.hint == 0 && image.stride(loop) == image.stride(terms[1])) {
      plan.width = loop;
    } else {
      plan.batch.push_back(loop);
    }
  }
  if (plan.height.hint == 0 || plan.width.hint == 0) return std::nullopt;
  plan.image = {image.at.buffer, image.at.offset.without(plan.taps[0]).without(plan.taps[1])};
  return plan;
}

/// The largest divisor of the channels up to `most` that is whole vectors, or else them all.
int64_t chunk_of(int64_t channels, int64_t most, int lanes) {
  for (int64_t chunk = std::min(channels, most) / lanes * lanes; 2 * chunk >= std::min(channels, most);
       chunk -= lanes) {
    if (channels % chunk == 0) return chunk;
  }
  return channels;
}

}  // namespace

std::optional<Winograd> plan_winograd(Values& values, Packs& packs, const Contraction& contraction,
                                      const LaneChoice& choice) {
  const Machine& machine = values.machine;
  constexpr Element kElement = Element::Float32;
  if (!machine.allows_winograd || contraction.node.element != kElement || !choice.packs || choice.right != 1)
    return std::nullopt;
  // Sums of ints are to be exact.
  const Node& image = *contraction.sides[0].source;
  if (image.element != kElement || (image.prim == Prim::Cast && !is_float(image.operands[0]->element)))
    return std::nullopt;
  std::optional<Winograd> found = recognise(values, contraction, choice);
  if (!found) return found;
  Winograd& plan = *found;
  const int64_t channels = plan.channels.hint;
  const int64_t columns = plan.columns.hint;
  const int64_t images = count_of(plan.batch).hint;
  const int64_t patches = images * divide_up(plan.height.hint, Winograd::kOutputs) *
                          divide_up(plan.width.hint, Winograd::kOutputs);
  const int64_t direct = images * plan.height.hint * plan.width.hint * 9 * channels * columns;
  // Only a fixed number of patches can be shared. Shared filters that leave the caches cost far more.
  const bool is_fixed = count_of(contraction.free).exact.constant().has_value();
  const bool spills = !is_fixed && Winograd::kPlanes * channels * columns > machine.second_cache_bytes * 2;
  const int64_t cost = channels * columns * (Winograd::kPlanes * patches + kFilterCost * (spills ? 6 : 1)) +
                       patches * (channels * kPatchCost + columns * kSumCost);
  if (std::min(channels, columns) < kFewestChannels || 100 * cost > kWorthwhile * direct) return std::nullopt;

  const int lanes = machine.lanes_for(kElement);
  const int wanted = panel_for(machine, kElement, columns);
  plan.panel = packs.panel_of(contraction, choice.right, plan.columns, wanted);
  plan.tile_columns = std::min(wanted, 2 * lanes);
  const int most_rows = rows_for(machine, kElement, plan.tile_columns);
  plan.shares_filters = !is_fixed || patches > std::max(columns, kMostSharedPatches);
  if (plan.shares_filters) {
    // A block's planes stay in the second cache, and each plane of the filters serves all its patches.
    const int64_t fit =
        machine.second_cache_bytes / 2 / (Winograd::kPlanes * channels * info(kElement).bytes);
    plan.block_patches = even_piece(patches, fit >= 2 * kBlockPatches ? 2 * kBlockPatches : kBlockPatches);
  } else {
    plan.block_patches = even_piece(patches, kMostSharedPatches);
  }
  plan.tile_rows = static_cast<int>(even_piece(plan.block_patches, most_rows));
  plan.chunk = chunk_of(channels, plan.shares_filters ? 2 * kChunk : kChunk, lanes);

  Contraction::Side filters = contraction.sides[choice.right];
  Dimensions terms = contraction.terms;
  sort_by_stride(values, terms, contraction.sides[1 - choice.right]);
  plan.epilogue = contraction.epilogue(values, plan.columns);
  packs.pack_all(filters, {}, plan.columns, terms, plan.panel, contraction.node);
  plan.filters = filters.at;
  plan.decoding = filters.decoding;
  for (Decoding::Step& step : plan.decoding.steps) step.at = in_panels(step.at, plan.columns, plan.panel);

  MemoryPlan& memory = values.memory;
  const auto planes = [&](int64_t plane, const Polynomial& sets, bool is_shared) {
    const Polynomial count = sets * Winograd::kPlanes * (plane + kGap);
    const int buffer = is_shared ? memory.add_temporary(kElement, count, values.hint(count))
                                 : memory.add_private(kElement, values.hint(count));
    memory.touch(buffer);
    return Winograd::Planes{buffer, plane + kGap};
  };
  const int64_t chunks = channels / plan.chunk;
  if (plan.shares_filters) {
    plan.filter_planes =
        planes(plan.chunk * plan.tile_columns, divide_up(columns, plan.tile_columns) * chunks, true);
    plan.patch_planes = planes(plan.block_patches * plan.chunk, chunks, false);
  } else {
    plan.filter_planes = planes(plan.chunk * plan.tile_columns, 1, false);
    plan.patch_planes =
        planes(plan.block_patches * plan.chunk, divide_up(patches, plan.block_patches) * chunks, true);
  }
  plan.sum_planes = planes(plan.block_patches * plan.tile_columns, 1, false);
  plan.halfway =
      memory.add_private(kElement, Winograd::kPlanes * std::max<int64_t>(plan.chunk, plan.tile_columns));
  plan.flag = memory.add_temporary(Element::Int64, 1, 1);
  memory.touch(plan.flag);
  return plan;
}

}  // namespace rushlight::schedule
