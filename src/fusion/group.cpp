#include "fusion/group.h"

namespace rushlight::fusion {
namespace {

constexpr size_t kMostNests = 96;
/// Sharing rows pays when they are long enough for vectors, and the whole would leave the first cache.
constexpr int64_t kShortestRow = 64;
constexpr int64_t kFewestRowElements = 8192;
constexpr int64_t kLongestRowOnStack = 4096;
constexpr int64_t kEnoughTasks = 16;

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
  bool has_total = nest.totals;
  for (const Run& run : runs_) {
    for (const Nest& earlier : run) {
      const size_t shared = shareable_depth(earlier, nest);
      depth = std::min(depth, shared);
      if (&run == &runs_.back())
        continues_run &= is_pointwise_over(earlier, shared) && is_pointwise_over(nest, shared);
      has_total |= earlier.totals;
      ++count;
    }
  }
  if (count == 0 || count == kMostNests || depth == 0) return false;
  const bool shares_all = continues_run && depth == depth_;
  if (has_total ? !shares_all || runs_.size() > 1 : !shares_all && !worth_sharing_rows(nest, depth))
    return false;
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

  if (std::ranges::any_of(run, &Nest::totals)) return emit_totals(run, kept, lanes, cost);
  if (first.folded.empty()) return emit_loops(kept, lanes, threaded_cost, [&] { emit_elements(run); });
  const Dimensions folded = merge_dimensions(first.folded, {&run, 1});
  if (first.folds_lanes || kept.empty())
    return emit_loops(kept, 1, threaded_cost, [&] { emit_fold(first, folded, lanes); });
  // Wider vectors read more of each row before they move down to the next.
  if (kept.back().hint >= 4 * lanes) lanes *= 2;
  emit_loops(kept, lanes, threaded_cost, [&] { emit_fold(first, folded, 1); });
}

void Group::emit_elements(const Run& run, const Folder::Take& take) {
  for (const Nest& nest : run) {
    const Id value =
        nest.computing ? elements_.compute(*nest.value, nest.index) : elements_.get(*nest.value, nest.index);
    if (nest.totals) {
      take(value);
      continue;
    }
    if (!read_only_by(nest, {&run, 1})) elements_.store(nest.store().buffer, nest.store_offset(), value);
    elements_.forward(nest.store().buffer, value);
    elements_.forget_elements();
  }
  elements_.forget();
}

void Group::emit_totals(const Run& run, const Dimensions& kept, int lanes, const Polynomial& cost) {
  std::vector<const Node*> stages;
  for (const Nest& nest : run) {
    if (nest.totals) stages.push_back(nest.stage);
  }
  Folder folder(elements_, stages, kept, lanes, cost.constant().value_or(0),
                [&](const Folder::Take& take) { emit_elements(run, take); });
  const std::vector<Id> results = folder.fold_in_blocks();
  auto result = results.begin();
  for (const Nest& nest : run) {
    if (nest.totals) elements_.store(nest.store().buffer, nest.store_offset(), *result++);
  }
}

/// Folds the dimensions in `folded`, with `lanes` along them, and stores the result.
void Group::emit_fold(const Nest& nest, const Dimensions& folded, int lanes) {
  if (nest.stage->prim == Prim::Scan) return emit_scan(nest, folded);
  Folder folder(elements_, {nest.stage}, folded, lanes, nest.survey.cost, [&](const Folder::Take& take) {
    take(elements_.get(*nest.value, nest.index));
    elements_.forget();
  });
  const Id result = folder.fold()[0];
  elements_.store(nest.store().buffer, nest.store_offset(), result);
}

void Group::emit_scan(const Nest& nest, const Dimensions& folded) {
  const Node& stage = *nest.stage;
  const Element total = stage.element == Element::Float32 ? Element::Float64 : stage.element;
  const Id running = writer_.declare(writer_.constant(total, primitives::identity_of(stage.combine, total)),
                                     writer_.lanes());
  writer_.loop(folded[0].variable, {0, folded[0].extent}, 1, 1, [&] {
    writer_.accumulate(running, stage.combine, writer_.cast(elements_.get(*nest.value, nest.index), total));
    elements_.store(nest.store().buffer, nest.store_offset(),
                    writer_.cast(writer_.read(running), stage.element));
    elements_.forget();
  });
}

}  // namespace rushlight::fusion
