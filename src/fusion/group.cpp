#include "fusion/group.h"

#include <bit>

namespace rushlight::fusion {
namespace {

constexpr size_t kMostNests = 24;
/// Sharing rows pays when they are long enough for vectors, and the whole would leave the first cache.
constexpr int64_t kShortestRow = 64;
constexpr int64_t kFewestRowElements = 8192;
constexpr int64_t kLongestRowOnStack = 4096;
/// Threads divide a vector loop at multiples of this.
constexpr int64_t kVectorChunk = 256;
constexpr int64_t kEnoughTasks = 16;
/// A float32 total takes this many terms in each lane. Longer sums are kept in float64.
constexpr int64_t kLongestSingleSum = 32;
/// A reduction to one number is summed in blocks, which do not depend on the number of threads.
constexpr int64_t kMostBlocks = 64;
constexpr int64_t kSmallestBlock = 16384;
constexpr int kBlockVariable = -201;

struct Count {
  Polynomial exact = 1;
  int64_t hint = 1;
};

Count count_of(std::span<const Dimension> dimensions) {
  Count count;
  for (const Dimension& dimension : dimensions)
    count = {count.exact * dimension.extent, count.hint * dimension.hint};
  return count;
}

/// The elements that a nest visits for each turn of its first `depth` loops.
Count row_of(const Nest& nest, size_t depth) {
  const Count kept = count_of(std::span(nest.kept).subspan(depth));
  const Count folded = count_of(nest.folded);
  return {kept.exact * folded.exact, kept.hint * folded.hint};
}

/// How many outer loops two nests can share: they must be equally long, and what one nest writes in a
/// turn of them, the other must touch in no other turn.
size_t shareable_depth(const Nest& a, const Nest& b) {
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

bool is_pointwise_over(const Nest& nest, size_t depth) {
  return nest.folded.empty() && nest.kept.size() == depth;
}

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

void Group::add(Nest nest) {
  if (join(nest)) return;
  flush();
  depth_ = nest.kept.size();
  runs_.push_back({std::move(nest)});
}

bool Group::join(Nest& nest) {
  size_t depth = depth_;
  size_t count = 0;
  bool continues_run = !nest.kept.empty();
  for (const Run& run : runs_) {
    for (const Nest& earlier : run) {
      const size_t shared = shareable_depth(earlier, nest);
      depth = std::min(depth, shared);
      if (&run == &runs_.back())
        continues_run &= is_pointwise_over(earlier, shared) && is_pointwise_over(nest, shared);
      ++count;
    }
  }
  if (count == 0 || count == kMostNests || depth == 0) return false;
  if (!(continues_run && depth == depth_) && !worth_sharing_rows(nest, depth)) return false;
  if (!continues_run) runs_.emplace_back();
  runs_.back().push_back(std::move(nest));
  depth_ = depth;
  return true;
}

bool Group::worth_sharing_rows(const Nest& nest, size_t depth) const {
  std::vector<const Nest*> nests = {&nest};
  for (const Run& run : runs_) nests.push_back(&run.front());
  int64_t longest = 0;
  for (const Nest* member : nests) {
    if (!member->folded.empty() && !member->folds_lanes && member->kept.size() == depth) return false;
    longest = std::max(longest, row_of(*member, depth).hint);
  }
  return longest >= kShortestRow &&
         longest * count_of(std::span(nest.kept).first(depth)).hint >= kFewestRowElements;
}

bool Group::will_write(int buffer) const {
  return std::ranges::any_of(runs_, [&](const Run& run) {
    return std::ranges::any_of(run, [&](const Nest& nest) { return nest.store().buffer == buffer; });
  });
}

bool Group::read_only_by(const Nest& producer, std::span<const Run> runs) const {
  const Node* stage = producer.stage;
  if (stage == nullptr || !(producer.computing || stage->prim == Prim::Reduce) ||
      !elements_.owns_buffer(*stage))
    return false;
  return std::ranges::all_of(elements_.stages.readers(*stage), [&](const Node* reader) {
    return std::ranges::any_of(runs, [&](const Run& run) {
      return std::ranges::any_of(run, [&](const Nest& nest) { return nest.stage == reader && nest.last; });
    });
  });
}

/// What is only read in the row that made it needs room for one row.
void Group::shrink_row_buffers() {
  for (const Run& run : runs_) {
    for (const Nest& nest : run) {
      const auto length = count_of(std::span(nest.kept).subspan(depth_)).exact.constant();
      if (!length || *length > kLongestRowOnStack || !read_only_by(nest, runs_)) continue;
      Layout& layout = elements_.layout_of(*nest.stage);
      for (size_t d = 0; d < layout.strides.size(); ++d) {
        const auto indexes = [&](const Dimension& shared) {
          return nest.store().index[d].mentions(shared.variable);
        };
        if (std::ranges::any_of(std::span(nest.kept).first(depth_), indexes)) layout.strides[d] = 0;
      }
      elements_.memory.make_per_task(layout.buffer, *length);
    }
  }
}

void Group::flush() {
  if (runs_.empty()) return;
  elements_.memory.tick();
  if (runs_.size() == 1) {
    emit_run(runs_[0], 0);
  } else {
    const Dimensions& kept = runs_[0][0].kept;
    const Dimensions rows =
        merge_dimensions({kept.begin(), kept.begin() + static_cast<ptrdiff_t>(depth_)}, runs_);
    shrink_row_buffers();
    Polynomial cost;
    for (const Run& run : runs_) {
      for (const Nest& nest : run) cost = cost + row_of(nest, depth_).exact * nest.survey.cost;
    }
    emit_loops(rows, 1, cost, [&] {
      for (const Run& run : runs_) emit_run(run, depth_);
    });
  }
  runs_.clear();
  elements_.memory.tick();
}

/// Makes one long loop of neighbours that every access walks as one.
Dimensions Group::merge_dimensions(Dimensions dimensions, std::span<const Run> runs) {
  for (size_t inner = dimensions.size(); inner-- > 1;) {
    const Dimension outer = dimensions[inner - 1];
    Dimension& next = dimensions[inner];
    const auto is_seamless = [&](const Access& access) {
      return access.offset.coefficient(outer.variable) ==
             access.offset.coefficient(next.variable) * next.extent;
    };
    bool seamless = true;
    for (const Run& run : runs) {
      for (const Nest& nest : run) seamless &= std::ranges::all_of(nest.survey.accesses, is_seamless);
    }
    if (!seamless) continue;
    writer_.bind(outer.variable, writer_.integer(0));
    next = {next.variable, next.extent * outer.extent, next.hint * outer.hint};
    dimensions.erase(dimensions.begin() + static_cast<ptrdiff_t>(inner) - 1);
  }
  return dimensions;
}

/// With a `cost` for each run of `fill`, the loops may be shared among threads.
void Group::emit_loops(Dimensions dimensions, int lanes, std::optional<Polynomial> cost,
                       const std::function<void()>& fill) {
  if (dimensions.empty()) return fill();
  const int vector_variable = lanes > 1 ? dimensions[vector_dimension(dimensions)].variable : 0;
  const std::function<void(size_t, const Writer::Range&)> descend = [&](size_t level,
                                                                        const Writer::Range& range) {
    const Dimension& dimension = dimensions[level];
    const int width = dimension.variable == vector_variable ? fit_lanes(lanes, dimension) : 1;
    writer_.loop(dimension.variable, range, width, width, [&] {
      if (level + 1 == dimensions.size()) return fill();
      descend(level + 1, {0, dimensions[level + 1].extent});
    });
  };
  const auto unit_of = [&](const Dimension& dimension) {
    return dimension.variable == vector_variable ? kVectorChunk : 1;
  };
  const auto tasks_of = [&](const Dimension& dimension) {
    return std::min(dimension.hint / unit_of(dimension), kEnoughTasks);
  };
  if (!cost || !writer_.may_thread(count_of(dimensions).exact * *cost))
    return descend(0, {0, dimensions[0].extent});

  const auto split = std::ranges::max_element(dimensions, {}, tasks_of);
  std::rotate(dimensions.begin(), split, split + 1);
  const int64_t unit = unit_of(dimensions[0]);
  const Polynomial& extent = dimensions[0].extent;
  const Polynomial task_cost = count_of(std::span(dimensions).subspan(1)).exact * *cost * unit;
  writer_.parallel(writer_.divide_up(extent, unit), task_cost, [&](const Writer::Range& range) {
    descend(0, {range.begin * unit, unit == 1 ? range.end : writer_.minimum(range.end * unit, extent)});
  });
}

void Group::emit_run(const Run& run, size_t depth) {
  const Nest& first = run.front();
  const Dimensions kept =
      merge_dimensions({first.kept.begin() + static_cast<ptrdiff_t>(depth), first.kept.end()}, {&run, 1});
  int lanes = 1;
  Polynomial cost;
  for (const Nest& nest : run) {
    lanes = std::max(lanes, writer_.lanes_for(nest.survey.narrowest));
    cost = cost + count_of(nest.folded).exact * nest.survey.cost;
  }
  const auto threaded_cost = depth == 0 ? std::optional(cost) : std::nullopt;

  if (first.folded.empty()) {
    return emit_loops(kept, lanes, threaded_cost, [&] {
      for (const Nest& nest : run) {
        const Id value = nest.computing ? elements_.compute(*nest.value, nest.index)
                                        : elements_.get(*nest.value, nest.index);
        if (!read_only_by(nest, {&run, 1})) elements_.store(nest.store().buffer, nest.store_offset(), value);
        elements_.forward(nest.store().buffer, value);
        elements_.forget_elements();
      }
      elements_.forget();
    });
  }
  const Dimensions folded = merge_dimensions(first.folded, {&run, 1});
  if (first.folds_lanes || kept.empty()) {
    const int width = first.stage->prim == Prim::Scan ? 1 : lanes;
    return emit_loops(kept, 1, threaded_cost,
                      [&] { emit_fold(first, folded, width, depth == 0 && kept.empty()); });
  }
  // Wider vectors read more of each row before they move down to the next.
  if (kept.back().hint >= 4 * lanes) lanes *= 2;
  emit_loops(kept, lanes, threaded_cost, [&] { emit_fold(first, folded, 1, false); });
}

/// Folds the dimensions in `folded`, with `lanes` along the last, and stores the result.
void Group::emit_fold(const Nest& nest, const Dimensions& folded, int lanes, bool threaded) {
  const Node& stage = *nest.stage;
  const Count count = count_of(folded);
  // Several totals at once hide the latency of adding.
  if (lanes > 1)
    lanes = fit_lanes(folded.back().hint >= 8 * lanes && nest.survey.cost < 20 ? 2 * lanes : lanes,
                      folded.back());
  const bool is_short = count.exact.constant() && count.hint <= kLongestSingleSum * lanes;
  const bool widens = stage.element == Element::Float32 &&
                      (stage.prim == Prim::Scan || (stage.combine == Prim::Add && !is_short));
  const Element total = widens ? Element::Float64 : stage.element;
  const Polynomial& extent = folded[0].extent;
  if (stage.prim == Prim::Scan) return void(fold_range(nest, folded, {0, extent}, 1, total));

  Id result = 0;
  if (!threaded || count.exact.constant().value_or(kSmallestBlock + 1) <= kSmallestBlock) {
    result = fold_range(nest, folded, {0, extent}, lanes, total);
  } else {
    const Polynomial inner = count_of(std::span(folded).subspan(1)).exact;
    const Polynomial fewest = writer_.divide_up(kSmallestBlock, writer_.combine(Prim::Max, inner, 1));
    const int64_t unit = folded.size() == 1 ? kVectorChunk : 1;
    const Polynomial length =
        writer_.divide_up(writer_.combine(Prim::Max, writer_.divide_up(extent, kMostBlocks), fewest), unit) *
        unit;
    const Polynomial blocks = writer_.divide_up(extent, length);
    const Polynomial block = Polynomial::variable(kBlockVariable);
    const int partials = elements_.memory.add_temporary(total, kMostBlocks, kMostBlocks);
    writer_.parallel(blocks, length * inner * nest.survey.cost, [&](const Writer::Range& range) {
      writer_.loop(kBlockVariable, range, 1, 1, [&] {
        const Writer::Range part = {block * length, writer_.minimum((block + 1) * length, extent)};
        elements_.store(partials, block, fold_range(nest, folded, part, lanes, total));
      });
    });
    const Id sum = writer_.declare(writer_.constant(total, primitives::identity_of(stage.combine, total)));
    writer_.loop(kBlockVariable, {0, blocks}, 1, 1,
                 [&] { writer_.accumulate(sum, stage.combine, elements_.load(partials, block)); });
    result = writer_.read(sum);
  }
  elements_.store(nest.store().buffer, nest.store_offset(), writer_.cast(result, stage.element));
}

Id Group::fold_range(const Nest& nest, const Dimensions& folded, const Writer::Range& range, int lanes,
                     Element total) {
  const Node& stage = *nest.stage;
  const Id start = writer_.constant(total, primitives::identity_of(stage.combine, total));
  const Id running = writer_.declare(start, std::max(lanes, writer_.lanes()));
  const std::function<void(size_t)> descend = [&](size_t level) {
    if (level == folded.size()) {
      writer_.accumulate(running, stage.combine, writer_.cast(elements_.get(*nest.value, nest.index), total));
      if (stage.prim == Prim::Scan)
        elements_.store(nest.store().buffer, nest.store_offset(),
                        writer_.cast(writer_.read(running), stage.element));
      return elements_.forget();
    }
    const int width = level + 1 == folded.size() ? lanes : 1;
    const Writer::Range whole = {0, folded[level].extent};
    writer_.loop(folded[level].variable, level == 0 ? range : whole, width, width,
                 [&] { descend(level + 1); });
  };
  descend(0);
  return lanes > 1 ? writer_.across(stage.combine, writer_.read(running)) : writer_.read(running);
}

}  // namespace rushlight::fusion
