// Attention with a running softmax. Each row keeps the largest score so far, and the total of its weights
// relative to that. When a block of keys raises the peak, what has been summed is scaled down to match.

#include <cmath>

#include "loops/products.h"
#include "loops/tiles.h"

namespace rushlight::loops {
namespace {

using schedule::Attention;
using schedule::variables::kLane;
using schedule::variables::kPanel;

class AttentionWriter {
 public:
  AttentionWriter(Elements& elements, const Attention& plan)
      : elements_(elements),
        writer_(elements.writer),
        plan_(plan),
        element_(plan.node->element),
        is_causal_(plan.node->as<primitives::payload::Attention>().causal),
        lanes_(elements.schedule.machine.lanes_for(element_)),
        panels_(schedule::divide_up(plan.columns.hint, plan.panel)) {}

  void run() {
    constexpr int64_t kSoftmaxCost = 30;
    const Polynomial blocks = writer_.divide_up(plan_.rows.extent, plan_.block_rows);
    const Polynomial cost = plan_.keys.extent * plan_.block_rows * (2 * plan_.columns.hint + kSoftmaxCost);
    writer_.share_out(schedule::count_of(plan_.batch).exact * blocks, cost, [&](Polynomial item) {
      first_row_ = writer_.take(item, blocks) * plan_.block_rows;
      rows_ = writer_.minimum(plan_.rows.extent - first_row_, plan_.block_rows);
      head_ = take_digits(writer_, item, plan_.batch);
      write_block();
    });
  }

 private:
  enum Statistic : uint8_t { kPeak, kTotal, kScale, kStatistics };

  Id number(double value) { return writer_.constant(element_, primitives::to_word(value)); }
  Id statistic(Statistic which, const Polynomial& row) {
    return writer_.load(plan_.statistics, row * kStatistics + which);
  }
  void set(Statistic which, const Polynomial& row, Id value) {
    writer_.store(plan_.statistics, row * kStatistics + which, value);
  }
  Polynomial weight_at(const Polynomial& row, const Polynomial& key) const {
    return row * plan_.weight_stride + key;
  }
  Polynomial sum_at(const Polynomial& row, const Polynomial& column) const {
    return row * (panels_ * plan_.panel) + column;
  }
  void for_lanes(const Polynomial& count, int lanes, const std::function<void()>& fill) {
    writer_.loop(kLane, {0, count}, lanes, lanes, fill);
  }
  Id choose(Prim test, Id a, Id b, Id if_so, Id if_not) {
    return writer_.apply(Prim::Where, {writer_.apply(test, {a, b}), if_so, if_not});
  }

  void write_block() {
    writer_.count({0, plan_.block_rows}, [&](const Polynomial& row) {
      set(kPeak, row, number(-INFINITY));
      set(kTotal, row, number(0));
      set(kScale, row, number(0));
    });
    for_lanes(sum_at(plan_.block_rows, 0), lanes_, [&] { writer_.store(plan_.sums, lane_, number(0)); });
    const Polynomial end =
        is_causal_ ? writer_.minimum(plan_.keys.extent, first_row_ + rows_) : plan_.keys.extent;
    writer_.count({0, writer_.divide_up(end, plan_.block_keys)}, [&](const Polynomial& block) {
      const Polynomial count = writer_.minimum(end - block * plan_.block_keys, plan_.block_keys);
      if (plan_.scores) write_products(*plan_.scores, block, count);
      writer_.count({0, rows_},
                    [&](const Polynomial& row) { write_scores(row, block * plan_.block_keys, count); });
      writer_.count({0, rows_}, [&](const Polynomial& row) { write_weights(row, count); });
      add_values(block * plan_.block_keys, count);
    });
    writer_.count({0, rows_}, [&](const Polynomial& row) {
      const Id total = statistic(kTotal, row);
      Id share = writer_.apply(Prim::Div, {number(1), total});
      if (!plan_.node->as<primitives::payload::Attention>().strict)
        share = choose(Prim::Eq, total, number(0), total, share);
      const Operand store = head_.with(plan_.rows.variable, first_row_ + row)
                                .with(plan_.columns.variable, lane_)
                                .apply(plan_.store);
      for_lanes(plan_.columns.extent, plan_.columns.extent == 1 ? 1 : lanes_, [&] {
        writer_.store(store.buffer, store.offset,
                      writer_.apply(Prim::Mul, {writer_.load(plan_.sums, sum_at(row, lane_)), share}));
      });
    });
  }

  /// Calls `fill` in a vector loop for each panel and each tile of rows, with the panel and the first row.
  void for_tiles(const Polynomial& panels, int panel, int tile_rows,
                 const std::function<void(const Polynomial&, const Polynomial&)>& fill) {
    const Polynomial tiles = writer_.divide_up(rows_, tile_rows);
    writer_.count({0, panels}, [&](const Polynomial& number) {
      writer_.count({0, tiles}, [&](const Polynomial& tile) {
        for_lanes(panel, panel, [&] { fill(number, tile * tile_rows); });
      });
    });
  }

  void write_products(const Attention::Scores& scores, const Polynomial& block, const Polynomial& count) {
    const bool is_whole = plan_.rows.extent.constant().value_or(1) % scores.tile_rows == 0;
    for_tiles(writer_.divide_up(count, scores.panel), scores.panel, scores.tile_rows,
              [&](const Polynomial& panel, const Polynomial& first) {
                Tile tile{.terms = {{scores.depth.variable, {0, scores.depth.extent}}},
                          .unroll = unroll_for(elements_.schedule.machine, scores.depth.extent)};
                const Operand keys =
                    head_.with(kPanel, block * (plan_.block_keys / scores.panel) + panel).apply(scores.keys);
                for (int r = 0; r < scores.tile_rows; ++r) {
                  const Polynomial row =
                      first_row_ + (is_whole ? first + r : writer_.minimum(first + r, rows_ - 1));
                  tile.factors.emplace_back(head_.with(plan_.rows.variable, row).apply(scores.queries), keys);
                }
                for (int r = 0; Id sum : write_tile(writer_, tile))
                  writer_.store(plan_.weights, weight_at(first + r++, panel * scores.panel + lane_),
                                writer_.read(sum));
              });
  }

  /// Leaves the row's new peak in its scale. A NaN need not become the peak, since its weight is a NaN.
  void write_scores(const Polynomial& row, const Polynomial& first_key, const Polynomial& count) {
    const Bindings place =
        head_.with(plan_.rows.variable, first_row_ + row).with(plan_.keys.variable, first_key + lane_);
    Index index;
    for (const Polynomial& part : plan_.index) index.push_back(place.apply(part));
    const Polynomial seen =
        is_causal_ ? writer_.combine(Prim::Max, writer_.minimum(count, first_row_ + row + 1 - first_key), 0)
                   : count;
    const int lanes = std::min(2 * lanes_, plan_.weight_lanes);
    const Id peak = writer_.declare(statistic(kPeak, row), lanes);
    for_lanes(seen, lanes, [&] {
      if (plan_.scores) elements_.give_sum(writer_.load(plan_.weights, weight_at(row, lane_)));
      const Id score = elements_.get(*plan_.node->operands[0], index);
      elements_.forget();
      writer_.store(plan_.weights, weight_at(row, lane_), score);
      writer_.assign(peak, choose(Prim::Lt, writer_.read(peak), score, score, writer_.read(peak)));
    });
    set(kScale, row, writer_.across(Prim::Max, writer_.read(peak)));
    // What the row does not see weighs nothing, up to the end of the last vector.
    for_lanes(
        writer_.divide_up(writer_.divide_up(count, plan_.weight_lanes) * plan_.weight_lanes - seen, lanes_) *
            lanes_,
        lanes_, [&] { writer_.store(plan_.weights, weight_at(row, seen + lane_), number(-INFINITY)); });
  }

  Id weight_of(Id score, Id peak) {
    return writer_.apply(Prim::Decay, {writer_.apply(Prim::Sub, {score, peak})});
  }

  void write_weights(const Polynomial& row, const Polynomial& count) {
    const Id peak = statistic(kScale, row);
    const Id shift = choose(Prim::Eq, peak, number(-INFINITY), number(0), peak);
    const int lanes = plan_.weight_lanes;
    const Id total = writer_.declare(number(0), lanes);
    for_lanes(writer_.divide_up(count, lanes) * lanes, lanes, [&] {
      const Id weight = weight_of(writer_.load(plan_.weights, weight_at(row, lane_)), shift);
      writer_.store(plan_.weights, weight_at(row, lane_), weight);
      writer_.accumulate(total, Prim::Add, weight);
    });
    const Id scale = weight_of(statistic(kPeak, row), shift);
    set(kTotal, row,
        writer_.apply(Prim::MulAdd,
                      {statistic(kTotal, row), scale, writer_.across(Prim::Add, writer_.read(total))}));
    set(kPeak, row, peak);
    set(kScale, row, scale);
  }

  /// The rows of a tile that are past the last work on leftovers, and are never read.
  void add_values(const Polynomial& first_key, const Polynomial& count) {
    const Polynomial key = Polynomial::variable(plan_.keys.variable);
    for_tiles(panels_, plan_.panel, plan_.tile_rows, [&](const Polynomial& panel, const Polynomial& first) {
      Tile tile{.terms = {{plan_.keys.variable, {0, count}}}};
      const Operand values =
          head_.with(kPanel, panel).with(plan_.keys.variable, first_key + key).apply(plan_.values);
      for (int r = 0; r < plan_.tile_rows; ++r)
        tile.factors.emplace_back(Operand{plan_.weights, weight_at(first + r, key)}, values);
      for (int r = 0; Id sum : write_tile(writer_, tile)) {
        const Polynomial place = sum_at(first + r, panel * plan_.panel + lane_);
        writer_.store(plan_.sums, place,
                      writer_.apply(Prim::MulAdd, {writer_.load(plan_.sums, place),
                                                   statistic(kScale, first + r), writer_.read(sum)}));
        ++r;
      }
    });
  }

  Elements& elements_;
  Writer& writer_;
  const Attention& plan_;
  const Element element_;
  const bool is_causal_;
  const int lanes_;
  const int64_t panels_;
  const Polynomial lane_ = Polynomial::variable(kLane);

  // Of the item that is being written.
  Bindings head_;
  Polynomial first_row_;
  Polynomial rows_;
};

}  // namespace

void write_step(Elements& elements, const schedule::Attention& attention) {
  AttentionWriter(elements, attention).run();
}

}  // namespace rushlight::loops
