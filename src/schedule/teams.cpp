#include "schedule/teams.h"

#include <bit>

namespace rushlight::schedule {
namespace {

/// What one block does in about the time of a launch, in the units of primitives.def.
constexpr int64_t kCostOfLaunch = int64_t{1} << 18;
constexpr int64_t kLaunchesInTurn = 4;
/// So many threads hide the waits for memory on a large card.
constexpr int64_t kGridThreads = int64_t{1} << 17;
/// A row with so many elements has work for a whole block.
constexpr int64_t kLongRow = 2048;
/// So few elements are not worth sharing, and share a sector of memory anyway.
constexpr int64_t kFewElements = 4;
/// A thread should add this many terms for each round of shuffles, and at least the second number.
constexpr int64_t kUsualTerms = 16;
constexpr int64_t kFewestTerms = 4;
/// A warp adds so many in the time that a block takes to join the sums of its warps.
constexpr int64_t kTermsForBarriers = 256;
/// A thread takes so many terms in the time of the launch that would join blocks.
constexpr int64_t kTurnsForLaunch = 64;
constexpr int64_t kMostBlocks = 1024;
/// A thread's float32 sum of more terms is taken in stretches of the second number.
constexpr int64_t kLongestSingleSum = 256;
constexpr int64_t kStretch = 64;
/// A thread has up to so many turns under way, if they cost no more than this together.
constexpr int kMostTurnsAtOnce = 4;
constexpr int64_t kCostAtOnce = 400;

int power_between(int64_t count, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(count, least, most))));
}

int64_t elements_in_row(const StageNest& nest, size_t depth) {
  return count_of(std::span(nest.kept).subspan(depth)).hint * count_of(nest.folded).hint;
}

/// Whether more of its loads coalesce with the threads along its terms than across its sums.
bool reads_along_terms(const Values& values, const StageNest& nest) {
  if (nest.kept.empty()) return true;
  int votes = 0;
  for (const Access& access : std::span(nest.survey.accesses).subspan(1)) {
    const auto stride = [&](const Dimension& dimension) {
      return access.buffer < 0 ? 0 : std::abs(values.hint(access.offset.coefficient(dimension.variable)));
    };
    const int64_t along = stride(nest.folded.back());
    if (along > 0) votes += (stride(nest.kept.back()) > 1 ? 1 : 0) - (along > 1 ? 1 : 0);
  }
  return votes > 0;
}

}  // namespace

Reach reach_for(int64_t cost, bool is_in_loop) {
  return cost <= kCostOfLaunch * (is_in_loop ? kLaunchesInTurn : 1) ? Reach::Block : Reach::Grid;
}

/// The folds of a run, in one row. A run that has none has sums of one term.
struct Teams::Sums {
  int64_t count = 1;
  int64_t terms = 1;
  bool lie_along = false;
  bool is_scan = false;
};

Teams::Teams(Values& values, std::span<const std::vector<StageNest>> runs, size_t depth)
    : values_(values), depth_(runs.size() > 1 ? depth : 0) {
  int64_t cost = 0;
  bool is_in_loop = false;
  for (const std::vector<StageNest>& run : runs) {
    for (const StageNest& nest : run) {
      cost += elements_in_row(nest, 0) * nest.survey.cost;
      cost_of_turn_ += nest.survey.cost;
      is_in_loop |= nest.stage == nullptr || values.stages.loop_depth(*nest.stage) > 0;
    }
  }
  reach_ = reach_for(cost, is_in_loop);
  const int block = threads_in_block(values.machine, reach_);
  threads_ = reach_ == Reach::Block ? block : kGridThreads;
  if (runs.size() == 1) return;

  const int64_t rows = count_of(std::span(runs[0][0].kept).first(depth)).hint;
  const int64_t spare = divide_up(threads_, std::max<int64_t>(rows, 1));
  int64_t wanted = 1;
  int64_t longest = 0;
  for (const std::vector<StageNest>& run : runs) {
    const Sums sums = sums_of(run);
    const int team = team_for(sums, spare);
    longest = std::max(longest, sums.count * sums.terms);
    wanted = std::max(wanted, sums.count <= kFewElements ? team : sums.count * team);
  }
  // A warp's row could not stay in the first cache while all the others go through theirs.
  const bool takes_block = wanted > kWarp && longest >= kLongRow;
  threads_ = row_team_ = takes_block ? block : power_between(2 * wanted - 1, 1, kWarp);
}

bool Teams::can_share_rows(std::span<const StageNest* const> nests, size_t depth) {
  const int64_t rows = count_of(std::span(nests[0]->kept).first(depth)).hint;
  return std::ranges::all_of(nests, [&](const StageNest* nest) {
    const int64_t length = elements_in_row(*nest, depth);
    // A long sum down a column is one thread's, and is better split.
    if (!nest->folded.empty() && !nest->folds_lanes && count_of(nest->folded).hint > kLongestSingleSum)
      return false;
    return length <= 8 * kLongRow || rows * kLongRow >= kGridThreads;
  });
}

int64_t Teams::row_bytes() const {
  // With more, fewer blocks of a grid would fit a multiprocessor. One block also keeps its temporaries there.
  return reach_ == Reach::Grid ? 32 << 10 : 12 << 10;
}

Teams::Sums Teams::sums_of(const std::vector<StageNest>& members) const {
  const StageNest& first = members.front();
  const int64_t kept = std::max<int64_t>(count_of(std::span(first.kept).subspan(depth_)).hint, 1);
  if (std::ranges::any_of(members, &StageNest::totals)) return {.terms = kept, .lie_along = true};
  if (first.folded.empty()) return {.count = kept};
  return {kept, count_of(first.folded).hint, reads_along_terms(values_, first),
          first.stage->prim == Prim::Scan};
}

int Teams::team_for(const Sums& sums, int64_t threads) const {
  if (sums.terms <= kFewElements) return 1;
  const int most = power_between(sums.is_scan ? sums.terms : sums.terms / kFewestTerms, 1, kWarp);
  const int to_fill = power_between(threads / sums.count, 1, most);
  // With a few threads for each column, a warp still reads whole sectors.
  if (!sums.lie_along)
    return sums.count < kWarp || sums.is_scan ? to_fill : std::min<int>(to_fill, kFewElements);
  const int coalescing = sums.is_scan ? most : std::min<int>(kFewElements, most);
  const int team = std::max(power_between(sums.terms / kUsualTerms, coalescing, most), to_fill);
  const int block = threads_in_block(values_.machine, reach_);
  // One block takes its sums in turn, where its warps could have taken them side by side.
  const bool takes_block = threads > block ? sums.terms >= kLongRow && sums.count * kWarp * 2 <= threads
                                           : threads == block && sums.terms > kTermsForBarriers * sums.count;
  return takes_block && !sums.is_scan ? block : team;
}

/// Few, long sums are taken in blocks, whose number depends on no property of the card. So nor does the
/// result.
void Teams::split(Run& run, const Sums& sums, std::span<const Node* const> reductions) const {
  const int64_t team = run.loops.team;
  const int64_t blocks =
      std::min({2 * kGridThreads / (sums.count * team),
                sums.terms / (team * (sums.lie_along ? kFewestTerms : kUsualTerms)), kMostBlocks});
  const Polynomial count = count_of(run.loops.dimensions).exact;
  const bool is_split = sums.terms > team * kTurnsForLaunch && blocks > 1 && reach_ == Reach::Grid &&
                        depth_ == 0 && values_.is_invariant(count);
  Fold& fold = *run.fold;
  if (sums.terms / (team * (is_split ? blocks : 1)) > kLongestSingleSum) fold.stretch = kStretch;
  if (!is_split) return;
  fold.blocks = Fold::Blocks{.most = blocks, .joining = reach_for(blocks * sums.count * kUsualTerms, false)};
  for (const Node* reduction : reductions) {
    fold.blocks->partials.push_back(
        values_.memory.add_temporary(running_type(fold, *reduction), count * blocks, sums.count * blocks));
    values_.memory.touch(fold.blocks->partials.back());
  }
}

void Teams::plan(Run& run, const std::vector<StageNest>& members, Loops kept, Loops folded) const {
  const Sums sums = sums_of(members);
  std::vector<const Node*> reductions;
  for (const StageNest& nest : members) {
    if (nest.totals || !nest.folded.empty()) reductions.push_back(nest.stage);
  }
  if (std::ranges::any_of(members, &StageNest::totals)) folded = std::exchange(kept, {});
  run.loops = std::move(kept);
  if (reductions.empty()) {
    const int64_t turns = std::min(sums.count / threads_, kCostAtOnce / cost_of_turn_);
    if (depth_ == 0) run.loops.turns_at_once = power_between(turns, 1, kMostTurnsAtOnce);
    return;
  }
  run.fold = Fold{std::move(folded)};
  run.loops.team = team_for(sums, threads_);
  if (depth_ > 0) run.loops.team = std::min(run.loops.team, row_team_);
  if (!sums.is_scan) split(run, sums, reductions);
}

}  // namespace rushlight::schedule
