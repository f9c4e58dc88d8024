#include "loops/folds.h"

#include "schedule/dimensions.h"

namespace rushlight::loops {
namespace {

using Ids = std::vector<Id>;
using schedule::variables::kBlock;
using schedule::variables::kStretch;

class FoldWriter {
 public:
  FoldWriter(Writer& writer, const schedule::Fold& fold, std::span<const Node* const> reductions,
             const WriteTurn& turn)
      : writer_(writer),
        fold_(fold),
        dimensions_(fold.loops.dimensions),
        reductions_(reductions),
        turn_(turn),
        lanes_(dimensions_[fold.stretched].lanes) {}

  Ids run() {
    for (int variable : fold_.loops.merged) writer_.bind(variable, writer_.integer(0));
    Ids results = fold_.blocks ? fold_in_blocks(*fold_.blocks) : fold_range({0, dimensions_[0].extent});
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = writer_.cast(results[i], reductions_[i]->element);
    return results;
  }

 private:
  Prim combine(size_t i) const { return reductions_[i]->as<primitives::payload::Fold>().combine; }

  /// A variable for each reduction. Only that of a stretch is not `wide`.
  Ids declare(bool wide, int lanes) {
    Ids variables;
    for (size_t i = 0; i < reductions_.size(); ++i) {
      const Element element = wide ? running_type(fold_, *reductions_[i]) : reductions_[i]->element;
      variables.push_back(
          writer_.declare(writer_.constant(element, primitives::identity_of(combine(i), element)), lanes));
    }
    return variables;
  }

  Ids fold_in_blocks(const schedule::Fold::Blocks& plan) {
    const Polynomial& extent = dimensions_[0].extent;
    const Polynomial inner = schedule::count_of(std::span(dimensions_).subspan(1)).exact;
    const Polynomial fewest = writer_.divide_up(plan.fewest_elements, writer_.combine(Prim::Max, inner, 1));
    const Polynomial length =
        writer_.divide_up(writer_.combine(Prim::Max, writer_.divide_up(extent, plan.most), fewest),
                          plan.unit) *
        plan.unit;
    const Polynomial blocks = writer_.divide_up(extent, length);
    const Polynomial block = Polynomial::variable(kBlock);
    const auto cost = plan.threaded_cost ? std::optional(length * inner * *plan.threaded_cost) : std::nullopt;
    writer_.parallel(blocks, cost, [&](const Writer::Range& range) {
      writer_.loop(kBlock, range, 1, 1, [&] {
        const Ids results = fold_range({block * length, writer_.minimum((block + 1) * length, extent)});
        for (size_t i = 0; i < results.size(); ++i) writer_.store(plan.partials[i], block, results[i]);
      });
    });
    Ids results = declare(true, 1);
    writer_.loop(kBlock, {0, blocks}, 1, 1, [&] {
      for (size_t i = 0; i < results.size(); ++i)
        writer_.accumulate(results[i], combine(i), writer_.load(plan.partials[i], block));
    });
    for (Id& result : results) result = writer_.read(result);
    return results;
  }

  Ids fold_range(const Writer::Range& range) {
    Ids running = declare(true, std::max(lanes_, writer_.lanes()));
    descend(0, range, running);
    for (size_t i = 0; i < running.size(); ++i) {
      running[i] = writer_.read(running[i]);
      if (lanes_ > 1) running[i] = writer_.across(combine(i), running[i]);
    }
    return running;
  }

  void descend(size_t level, const Writer::Range& range, const Ids& running) {
    if (level != fold_.stretched || fold_.stretch == 0) return loop(level, range, running);
    const Polynomial start = Polynomial::variable(kStretch);
    writer_.loop(kStretch, range, 1, static_cast<int>(fold_.stretch), [&] {
      const Ids parts = declare(false, std::max(lanes_, writer_.lanes()));
      loop(level, {start, writer_.minimum(start + fold_.stretch, range.end)}, parts);
      for (size_t i = 0; i < parts.size(); ++i)
        writer_.accumulate(running[i], combine(i),
                           writer_.cast(writer_.read(parts[i]), running_type(fold_, *reductions_[i])));
    });
  }

  void loop(size_t level, const Writer::Range& range, const Ids& running) {
    const int lanes = dimensions_[level].lanes;
    writer_.loop(dimensions_[level].variable, range, lanes, lanes, [&] {
      if (level + 1 < dimensions_.size())
        return descend(level + 1, {0, dimensions_[level + 1].extent}, running);
      size_t next = 0;
      turn_([&](Id value) {
        writer_.accumulate(running[next], combine(next), value);
        ++next;
      });
    });
  }

  Writer& writer_;
  const schedule::Fold& fold_;
  const schedule::Dimensions& dimensions_;
  const std::span<const Node* const> reductions_;
  const WriteTurn& turn_;
  const int lanes_;
};

}  // namespace

Ids write_fold(Writer& writer, const schedule::Fold& fold, std::span<const Node* const> reductions,
               const WriteTurn& turn) {
  return FoldWriter(writer, fold, reductions, turn).run();
}

}  // namespace rushlight::loops
