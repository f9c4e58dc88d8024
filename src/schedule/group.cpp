#include "schedule/group.h"

namespace rushlight::schedule {
namespace {

constexpr size_t kMostNests = 96;
/// Of one turn. A group is compiled as one piece, in a time that grows faster than its length.
constexpr int64_t kMostCost = 4096;
/// Sharing rows pays when they are long enough for vectors, and the whole would leave the first cache.
constexpr int64_t kShortestRow = 64;
/// A costlier turn has work enough to do side by side. A sweep's accesses are to the cache, and count for
/// less.
constexpr int64_t kCostliestWidened = 120;
constexpr int64_t kLongestRowOnStack = 4096;

/// The elements that a nest visits for each turn of its first `depth` loops.
Count row_of(const StageNest& nest, size_t depth) {
  const Count kept = count_of(std::span(nest.kept).subspan(depth));
  const Count folded = count_of(nest.folded);
  return {kept.exact * folded.exact, kept.hint * folded.hint};
}

/// How many outer loops two nests can share: they must be equally long, and what one nest writes in a
/// turn of them, the other must touch in no other turn.
size_t shareable_depth(const StageNest& a, const StageNest& b) {
  size_t depth = 0;
  while (depth < a.kept.size() && depth < b.kept.size() && a.kept[depth].extent == b.kept[depth].extent)
    ++depth;
  for (const auto& [writer, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    const Index& written = writer->store().index;
    for (const Access& access : other->survey.accesses) {
      if (access.buffer != writer->store().buffer) continue;
      if (written.empty() || access.index.empty()) return 0;
      // Pieces of a concatenation never meet.
      if (access.writes && a.stage == b.stage && a.stage != nullptr && a.stage->prim == Prim::Concat)
        continue;
      for (size_t level = 0; level < depth; ++level) {
        const size_t d =
            std::ranges::find(written, Polynomial::variable(a.kept[level].variable)) - written.begin();
        if (d == written.size() || access.index[d] != written[d]) depth = level;
      }
      // Within a run a load is replaced by the value last stored, so it must be of that very element.
      if (depth > 0 && depth == a.kept.size() && depth == b.kept.size() && access.index != written) --depth;
    }
  }
  return depth;
}

/// Whether a loop is whole vectors of so many lanes, or has so many turns that its last does not matter.
bool fills(const Dimension& dimension, int lanes, int64_t turns) {
  return dimension.hint >= turns * lanes || dimension.extent.constant().value_or(1) % lanes == 0;
}

bool is_pointwise_over(const StageNest& nest, size_t depth) {
  return nest.folded.empty() && nest.kept.size() == depth;
}

bool conflicts(const StageNest& deposit, const StageNest& total) {
  return deposit.needs_last_lanes && total.totals && !total.by_rows;
}

/// Whether it moves rows that the data pick, each of which fills some of a vector.
bool picks_rows(const StageNest& nest) {
  constexpr int64_t kShortest = 4;
  return nest.folded.empty() && !nest.kept.empty() && nest.kept.back().hint >= kShortest &&
         std::ranges::any_of(nest.survey.accesses, [&](const Access& access) {
           return access.offset.mentions(variables::kUnknown) &&
                  access.offset.coefficient(nest.kept.back().variable) == 1;
         });
}

/// The indices that these load, and that are the same all along a loop.
std::vector<std::pair<const Node*, Index>> steady_indices(const std::vector<StageNest>& members,
                                                          int variable) {
  std::vector<std::pair<const Node*, Index>> steady;
  const auto moves = [&](const Polynomial& place) {
    return place.mentions(variable) || place.mentions(variables::kUnknown);
  };
  for (const StageNest& nest : members) {
    for (const Access& access : nest.survey.accesses) {
      if (access.value == nullptr || access.value->element != Element::Int64 ||
          std::ranges::any_of(access.index, moves))
        continue;
      const std::pair held(access.value, access.index);
      if (std::ranges::count(steady, held) == 0) steady.push_back(held);
    }
  }
  return steady;
}

/// Makes one long loop of neighbours that every access walks as one.
Loops merge_dimensions(std::span<const Dimension> given, std::span<const std::vector<StageNest>> runs) {
  Loops loops{.dimensions = {given.begin(), given.end()}};
  Dimensions& dimensions = loops.dimensions;
  for (size_t inner = dimensions.size(); inner-- > 1;) {
    const Dimension outer = dimensions[inner - 1];
    Dimension& next = dimensions[inner];
    const auto is_seamless = [&](const Access& access) {
      return access.offset.coefficient(outer.variable) ==
             access.offset.coefficient(next.variable) * next.extent;
    };
    bool seamless = true;
    for (const std::vector<StageNest>& run : runs) {
      for (const StageNest& nest : run) seamless &= std::ranges::all_of(nest.survey.accesses, is_seamless);
    }
    if (!seamless) continue;
    loops.merged.push_back(outer.variable);
    next = {next.variable, next.extent * outer.extent, next.hint * outer.hint};
    dimensions.erase(dimensions.begin() + static_cast<ptrdiff_t>(inner) - 1);
  }
  return loops;
}

}  // namespace

void Group::add(StageNest nest) {
  if (join(nest)) return;
  flush();
  depth_ = nest.kept.size();
  runs_.push_back({std::move(nest)});
}

bool Group::join(StageNest& nest) {
  size_t depth = depth_;
  size_t count = 0;
  int64_t cost = nest.survey.cost;
  bool continues_run = !nest.kept.empty();
  bool has_total = nest.totals;
  for (const Members& run : runs_) {
    for (const StageNest& earlier : run) {
      const size_t shared = shareable_depth(earlier, nest);
      depth = std::min(depth, shared);
      if (&run == &runs_.back())
        continues_run &= is_pointwise_over(earlier, shared) && is_pointwise_over(nest, shared);
      has_total |= earlier.totals;
      if (earlier.totals && nest.totals && earlier.by_rows != nest.by_rows) return false;
      // The rows of a deposit are taken one at a time, which a total of them all would not do.
      if (conflicts(earlier, nest) || conflicts(nest, earlier)) return false;
      ++count;
      cost += earlier.survey.cost;
    }
  }
  if (count == 0 || count == kMostNests || cost > kMostCost || depth == 0) return false;
  const bool shares_all = continues_run && depth == depth_;
  // A total folds over all the loops, so it goes only in a group of one run.
  if (has_total && (!shares_all || runs_.size() > 1)) return false;
  // A fold whose vectors run along its last kept dimension keeps that loop to itself.
  const auto leave_lanes = [&](const StageNest& member) {
    if (!values_.machine.is_gpu() && !member.folded.empty() && !member.folds_lanes &&
        member.kept.size() == depth)
      --depth;
  };
  leave_lanes(nest);
  for (const Members& run : runs_) leave_lanes(run.front());
  if (depth == 0) return false;
  if (!shares_all && !worth_sharing_rows(nest, depth)) return false;
  if (!continues_run) runs_.emplace_back();
  runs_.back().push_back(std::move(nest));
  depth_ = depth;
  return true;
}

bool Group::worth_sharing_rows(const StageNest& nest, size_t depth) const {
  std::vector<const StageNest*> nests = {&nest};
  for (const Members& run : runs_) nests.push_back(&run.front());
  if (values_.machine.is_gpu()) return Teams::can_share_rows(nests, depth);
  int64_t longest = 0;
  for (const StageNest* member : nests) longest = std::max(longest, row_of(*member, depth).hint);
  // A sweep's block is in the cache already.
  return !values_.memory.in_sweep() && longest >= kShortestRow &&
         longest * count_of(std::span(nest.kept).first(depth)).hint >=
             values_.machine.first_cache_bytes / info(Element::Float32).bytes;
}

bool Group::will_write(int buffer) const {
  return std::ranges::any_of(runs_, [&](const Members& run) {
    return std::ranges::any_of(run, [&](const StageNest& nest) { return nest.store().buffer == buffer; });
  });
}

bool Group::read_only_by(const StageNest& producer, std::span<const Members> runs) const {
  const Node* stage = producer.stage;
  if (stage == nullptr || !(producer.computing || stage->prim == Prim::Reduce) ||
      !values_.owns_buffer(*stage))
    return false;
  return std::ranges::all_of(values_.stages.readers(*stage), [&](const Node* reader) {
    return std::ranges::any_of(runs, [&](const Members& run) {
      return std::ranges::any_of(run,
                                 [&](const StageNest& nest) { return nest.stage == reader && nest.last; });
    });
  });
}

/// What is only read in the row that made it needs room for one row.
void Group::shrink_row_buffers(const Teams* teams) {
  int64_t spare_bytes = teams != nullptr ? teams->row_bytes() : 0;
  for (const Members& run : runs_) {
    for (const StageNest& nest : run) {
      const auto length = count_of(std::span(nest.kept).subspan(depth_)).exact.constant();
      if (!length || *length > kLongestRowOnStack || !read_only_by(nest, runs_)) continue;
      int64_t count = *length;
      if (teams != nullptr) {
        // A block has a row for each of its teams. Rows of odd length begin in different banks.
        count = (count | (teams->row_team() < kWarp ? 1 : 0)) * teams->rows_in_block();
        const int64_t bytes = MemoryPlan::aligned(count * info(nest.stage->element).bytes);
        if (count == 0 || bytes > spare_bytes) continue;
        spare_bytes -= bytes;
      }
      Layout& layout = values_.layout_of(*nest.stage);
      for (size_t d = 0; d < layout.strides.size(); ++d) {
        const auto indexes = [&](const Dimension& shared) {
          return nest.store().index[d].mentions(shared.variable);
        };
        if (std::ranges::any_of(std::span(nest.kept).first(depth_), indexes)) layout.strides[d] = 0;
      }
      values_.memory.make_per_task(layout.buffer, count);
    }
  }
}

void Group::flush() {
  if (runs_.empty()) return;
  values_.memory.tick();
  steps_.push_back({values_.machine.is_gpu() ? plan_for_gpu() : plan_for_cpu()});
  runs_.clear();
  values_.memory.tick();
}

Nest Group::plan_for_gpu() {
  const Teams teams(values_, runs_, depth_);
  const size_t depth = runs_.size() > 1 ? depth_ : 0;
  Nest nest{.rows = merge_dimensions(std::span(runs_[0][0].kept).first(depth), runs_),
            .reach = teams.reach()};
  nest.rows.team = teams.row_team();
  if (depth > 0) shrink_row_buffers(&teams);
  for (const Members& members : runs_) {
    Run& run = nest.runs.emplace_back(Run{.statements = statements_of(members)});
    teams.plan(run, members, merge_dimensions(std::span(members[0].kept).subspan(depth), {&members, 1}),
               merge_dimensions(members[0].folded, {&members, 1}));
  }
  return nest;
}

Nest Group::plan_for_cpu() {
  Nest nest;
  if (runs_.size() > 1) {
    const Loops rows = merge_dimensions(std::span(runs_[0][0].kept).first(depth_), runs_);
    shrink_row_buffers(nullptr);
    Polynomial cost;
    for (const Members& run : runs_) {
      for (const StageNest& member : run) cost = cost + row_of(member, depth_).exact * member.survey.cost;
    }
    nest.rows = spread_out(values_, rows, 1, cost);
  }
  for (const Members& run : runs_) nest.runs.push_back(plan_run(run, runs_.size() > 1 ? depth_ : 0));
  return nest;
}

Run Group::plan_run(const Members& members, size_t depth) {
  const StageNest& first = members.front();
  const bool by_rows = std::ranges::any_of(members, &StageNest::by_rows);
  const Loops kept = merge_dimensions(std::span(first.kept).subspan(depth), {&members, 1});
  int lanes = 1;
  Polynomial cost;
  std::vector<const Node*> totals;
  for (const StageNest& nest : members) {
    lanes = std::max(lanes, values_.machine.lanes_for(nest.survey.narrowest));
    cost = cost + count_of(nest.folded).exact * nest.survey.cost;
    if (nest.totals) totals.push_back(nest.stage);
  }
  const auto threaded_cost = depth == 0 ? std::optional(cost) : std::nullopt;

  Run run{.statements = statements_of(members)};
  if (values_.memory.in_sweep() && first.folded.empty() && kept.dimensions.size() > 1 &&
      (by_rows || totals.empty()))
    run.held = steady_indices(members, kept.dimensions.back().variable);
  if (by_rows) {
    run.loops = kept;
    run.loops.dimensions.pop_back();
    run.fold = plan_fold({{kept.dimensions.back()}}, totals, lanes, cost.constant().value_or(0));
    return run;
  }
  if (!totals.empty()) {
    run.fold = plan_total(values_, kept, totals, lanes, cost.constant().value_or(0));
    return run;
  }
  if (!first.folded.empty()) {
    const Loops folded = merge_dimensions(first.folded, {&members, 1});
    const bool folds_lanes = first.folds_lanes || kept.dimensions.empty();
    run.fold = first.stage->prim == Prim::Scan
                   ? Fold{folded}
                   : plan_fold(folded, {&first.stage, 1}, folds_lanes ? lanes : 1, first.survey.cost);
    if (folds_lanes) {
      lanes = 1;
    } else {
      // Wider vectors read more of each row before they move down to the next, and wait less for their sums.
      if (fills(kept.dimensions.back(), 2 * lanes, 2)) lanes *= 2;
    }
  }
  if (!run.fold && !kept.dimensions.empty() &&
      cost.constant() <= kCostliestWidened * (values_.memory.in_sweep() ? 2 : 1) &&
      std::ranges::any_of(members, [](const StageNest& nest) { return nest.survey.has_long_chain; })) {
    for (const int most = lanes * kChains; lanes < most && fills(kept.dimensions.back(), 2 * lanes, 8);)
      lanes *= 2;
  }
  const auto needs_last_lanes = [](const StageNest& nest) {
    return nest.needs_last_lanes || picks_rows(nest);
  };
  run.loops = spread_out(values_, kept, lanes, threaded_cost, std::ranges::any_of(members, needs_last_lanes));
  return run;
}

std::vector<Statement> Group::statements_of(const Members& members) {
  std::vector<Statement> statements;
  std::set<int> in_registers;
  for (const StageNest& nest : members) {
    const bool is_folded = nest.totals || !nest.folded.empty();
    const Statement& statement =
        statements.emplace_back(Statement{.stage = nest.stage,
                                          .value = nest.value,
                                          .computing = nest.computing,
                                          .index = nest.index,
                                          .source = nest.source,
                                          .buffer = nest.store().buffer,
                                          .offset = nest.store_offset(),
                                          .is_stored = is_folded || !read_only_by(nest, {&members, 1}),
                                          .is_folded = is_folded});
    for (const Access& read : std::span(nest.survey.accesses).subspan(1)) {
      if (!in_registers.contains(read.buffer)) values_.memory.touch(read.buffer);
    }
    if (statement.is_stored) values_.memory.touch(statement.buffer);
    if (!is_folded) in_registers.insert(statement.buffer);
  }
  return statements;
}

}  // namespace rushlight::schedule
