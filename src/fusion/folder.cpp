#include "fusion/folder.h"

namespace rushlight::fusion {
namespace {

/// A float32 sum takes this many terms in each lane, and is then added to one in float64.
constexpr int64_t kLongestSingleSum = 32;
constexpr int64_t kMostBlocks = 64;
constexpr int64_t kSmallestBlock = 16384;
/// A turn cheaper than this would wait for the last one's addition.
constexpr int64_t kCheapTurn = 20;
constexpr int kBlockVariable = -201;
constexpr int kStretchVariable = -202;

bool is_single_sum(const Node* reduction) {
  return reduction->element == Element::Float32 && reduction->combine == Prim::Add;
}

}  // namespace

Folder::Folder(Elements& elements, std::vector<const Node*> reductions, Dimensions dimensions, int lanes,
               int64_t cost, Turn turn)
    : elements_(elements),
      writer_(elements.writer),
      reductions_(std::move(reductions)),
      dimensions_(std::move(dimensions)),
      cost_(cost),
      turn_(std::move(turn)),
      vector_level_(lanes > 1 ? vector_dimension(dimensions_) : dimensions_.size() - 1) {
  const Dimension& vector = dimensions_[vector_level_];
  if (lanes > 1)
    lanes_ = fit_lanes(vector.hint >= 8 * lanes && cost < kCheapTurn ? 2 * lanes : lanes, vector);
  const Count count = count_of(dimensions_);
  widens_ = std::ranges::any_of(reductions_, is_single_sum) &&
            !(count.exact.constant() && count.hint <= kLongestSingleSum * lanes_);
}

Element Folder::element_of(const Node& reduction, bool wide) const {
  return wide && widens_ && is_single_sum(&reduction) ? Element::Float64 : reduction.element;
}

Folder::Ids Folder::declare(bool wide, int lanes) {
  Ids variables;
  for (const Node* reduction : reductions_) {
    const Element element = element_of(*reduction, wide);
    variables.push_back(writer_.declare(
        writer_.constant(element, primitives::identity_of(reduction->combine, element)), lanes));
  }
  return variables;
}

Folder::Ids Folder::narrowed(Ids results) {
  for (size_t i = 0; i < results.size(); ++i) results[i] = writer_.cast(results[i], reductions_[i]->element);
  return results;
}

std::vector<Id> Folder::fold() { return narrowed(fold_range({0, dimensions_[0].extent})); }

std::vector<Id> Folder::fold_in_blocks() {
  if (count_of(dimensions_).exact.constant().value_or(kSmallestBlock + 1) <= kSmallestBlock) return fold();
  const Polynomial& extent = dimensions_[0].extent;
  const Polynomial inner = count_of(std::span(dimensions_).subspan(1)).exact;
  const Polynomial fewest = writer_.divide_up(kSmallestBlock, writer_.combine(Prim::Max, inner, 1));
  const int64_t unit = vector_level_ == 0 ? kVectorChunk : 1;
  const Polynomial length =
      writer_.divide_up(writer_.combine(Prim::Max, writer_.divide_up(extent, kMostBlocks), fewest), unit) *
      unit;
  const Polynomial blocks = writer_.divide_up(extent, length);
  const Polynomial block = Polynomial::variable(kBlockVariable);
  std::vector<int> partials;
  for (const Node* reduction : reductions_)
    partials.push_back(
        elements_.memory.add_temporary(element_of(*reduction, true), kMostBlocks, kMostBlocks));
  writer_.parallel(blocks, length * inner * cost_, [&](const Writer::Range& range) {
    writer_.loop(kBlockVariable, range, 1, 1, [&] {
      const Ids results = fold_range({block * length, writer_.minimum((block + 1) * length, extent)});
      for (size_t i = 0; i < results.size(); ++i) elements_.store(partials[i], block, results[i]);
    });
  });
  Ids results = declare(true, 1);
  writer_.loop(kBlockVariable, {0, blocks}, 1, 1, [&] {
    for (size_t i = 0; i < results.size(); ++i)
      writer_.accumulate(results[i], reductions_[i]->combine, elements_.load(partials[i], block));
  });
  for (Id& result : results) result = writer_.read(result);
  return narrowed(std::move(results));
}

Folder::Ids Folder::fold_range(const Writer::Range& range) {
  Ids running = declare(true, std::max(lanes_, writer_.lanes()));
  descend(0, range, running);
  for (size_t i = 0; i < running.size(); ++i) {
    running[i] = writer_.read(running[i]);
    if (lanes_ > 1) running[i] = writer_.across(reductions_[i]->combine, running[i]);
  }
  return running;
}

void Folder::descend(size_t level, const Writer::Range& range, const Ids& running) {
  if (level != vector_level_ || !widens_) return loop(level, range, running);
  const int64_t stretch = kLongestSingleSum * lanes_;
  const Polynomial start = Polynomial::variable(kStretchVariable);
  writer_.loop(kStretchVariable, range, 1, static_cast<int>(stretch), [&] {
    const Ids parts = declare(false, std::max(lanes_, writer_.lanes()));
    loop(level, {start, writer_.minimum(start + stretch, range.end)}, parts);
    for (size_t i = 0; i < parts.size(); ++i)
      writer_.accumulate(running[i], reductions_[i]->combine,
                         writer_.cast(writer_.read(parts[i]), element_of(running[i])));
  });
}

void Folder::loop(size_t level, const Writer::Range& range, const Ids& running) {
  const int width = level == vector_level_ ? lanes_ : 1;
  writer_.loop(dimensions_[level].variable, range, width, width, [&] {
    if (level + 1 < dimensions_.size())
      return descend(level + 1, {0, dimensions_[level + 1].extent}, running);
    size_t next = 0;
    turn_([&](Id value) {
      writer_.accumulate(running[next], reductions_[next]->combine, value);
      ++next;
    });
  });
}

}  // namespace rushlight::fusion
