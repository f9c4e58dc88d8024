#include "schedule/lanes.h"

#include <bit>

namespace rushlight::schedule {
namespace {

using Side = Contraction::Side;
using Lanes = Product::Lanes;

// Costs are in vector multiply-adds, of which a core does two in a cycle.
/// For an element that is moved alone, and for the sum across a vector.
constexpr double kScalarMove = 1.7;
constexpr double kSumAcross = 10;
/// A loop is taken to have so many turns.
constexpr double kTurns = 16;
/// Columns along the left operand leave the result in a layout that the next layer may not want.
constexpr double kAgainstTheGrain = 1.2;
/// Fewer columns than this would leave a vector of them mostly idle.
constexpr int64_t kFewestColumns = 4;
constexpr int64_t kShortestDotProduct = 8;
/// From so many rows on, packing pays for an operand whose rows push each other out of the cache.
constexpr int64_t kRowsToRepay = 48;

/// Machines that share frozen weights must pack the same ones in the same way, so they all choose as one
/// does.
Machine machine_to_weigh(const Machine& machine, const Packs& packs, const Contraction& contraction) {
  const auto is_frozen = [&](const Side& side) { return packs.is_frozen(side, contraction.loops()); };
  if (machine.shared_panel_bytes == 0 || std::ranges::none_of(contraction.sides, is_frozen)) return machine;
  return {.vector_bytes = machine.shared_panel_bytes / 2,
          .vector_registers = 2 * kSums,
          .second_cache_bytes = 512 << 10};
}

class Chooser {
 public:
  Chooser(Values& values, const Packs& packs, const Contraction& contraction)
      : values_(values),
        packs_(packs),
        contraction_(contraction),
        machine_(machine_to_weigh(values.machine, packs, contraction)),
        loops_(contraction.loops()),
        width_(machine_.lanes_for(contraction.node.element)),
        results_(static_cast<double>(count_of(contraction.free).hint)),
        work_(results_ * static_cast<double>(count_of(contraction.terms).hint) / width_) {}

  LaneChoice run() {
    const Side& weight = contraction_.sides[1];
    const auto is_wide = [&](const Dimension& one) { return weight.has(one) && one.hint >= kFewestColumns; };
    // Whatever the rows, so that each frozen weight is packed in one way.
    const bool is_packed_ahead =
        packs_.is_frozen(weight, loops_) ||
        (values_.memory.in_sweep() && packs_.is_hoisted(weight, loops_, contraction_.node));
    const bool has_words = contraction_.words != nullptr;
    const bool takes_weight =
        has_words || (is_packed_ahead && std::ranges::any_of(contraction_.free, is_wide));
    for (const Dimension& columns : contraction_.free) {
      if (has_words && contraction_.sides[0].has(columns)) continue;
      for (size_t right = takes_weight || is_decoded() ? 1 : 0; right < contraction_.sides.size(); ++right) {
        if (contraction_.sides[right].has(columns)) weigh_columns(columns, right, takes_weight);
      }
    }
    if (!takes_weight) weigh_dot_products();
    return best_;
  }

 private:
  /// Only a right operand can be.
  bool is_decoded() const { return !contraction_.sides[1].decoding.steps.empty(); }

  void offer(double cost, const LaneChoice& choice) {
    if (cost > least_) return;
    least_ = cost;
    best_ = choice;
  }

  /// The share of the lanes that has nothing to do.
  double idle_factor(int64_t length) const {
    return static_cast<double>(divide_up(length, width_) * width_) / static_cast<double>(length);
  }

  double count_in(const Side& side) const {
    double count = 1;
    for (const Dimension& loop : loops_) count *= side.has(loop) ? static_cast<double>(loop.hint) : 1;
    return count;
  }

  double cost_of_stores(const Dimension& columns) const {
    const Chain& chain = contraction_.chain;
    if (values_.is_free(*chain.stage)) return 0;
    const Polynomial offset = values_.layout_of(*chain.stage).offset_of(chain.index);
    return offset.coefficient(columns.variable) == 1 ? 0 : results_ * kScalarMove;
  }

  void weigh_columns(const Dimension& columns, size_t right, bool must_pack) {
    const Side& side = contraction_.sides[right];
    const Side& other = contraction_.sides[1 - right];
    const Element element = contraction_.node.element;
    const double elements = count_in(side);
    const double rows = work_ * width_ / elements;
    const int panel = panel_for(machine_, element, columns.hint);
    const double tile_rows = std::min<double>(rows, rows_for(machine_, element, panel));
    const double vectors = std::max(1, panel / width_);
    const double products = work_ * idle_factor(columns.hint);
    double cost = products * std::max(1.0, 1 / tile_rows + 1 / vectors) + cost_of_stores(columns);
    if (other.has(columns) && other.stride(columns) != 1) cost += products * width_ * kScalarMove;
    if (right == 0) cost *= kAgainstTheGrain;

    const bool is_strided = side.stride(columns) != 1;
    const bool is_frozen = packs_.is_frozen(side, loops_);
    const bool leaves_cache = rows >= kRowsToRepay && count_of(contraction_.terms).hint > 4 * kRowsToRepay &&
                              columns.hint * count_of(contraction_.terms).hint * info(element).bytes >
                                  machine_.second_cache_bytes / 2;
    if (!must_pack && !leaves_cache)
      offer(cost + (is_strided ? products * width_ * kScalarMove / tile_rows : 0),
            {Lanes::AlongColumns, columns, right});
    if (!must_pack && !leaves_cache && !is_strided) return;
    double packing = is_frozen ? 0 : elements * (is_strided ? kScalarMove : 4.0 / width_) + kSums * panel;
    if (packs_.is_hoisted(side, loops_, contraction_.node)) packing /= kTurns;
    offer(cost + packing, {Lanes::AlongColumns, columns, right, true});
  }

  void weigh_dot_products() {
    const auto& [left, right] = contraction_.sides;
    const auto is_dense = [&](const Dimension& term) {
      return contraction_.sides[0].stride(term) == 1 && contraction_.sides[1].stride(term) == 1;
    };
    const auto term = std::ranges::find_if(contraction_.terms, is_dense);
    const bool is_long = term != contraction_.terms.end() && term->hint >= kShortestDotProduct;
    // Any free dimension will do for the columns, even one that neither side has.
    const auto rank = [&](const Dimension& one) {
      return std::tuple(is_decoded() && contraction_.sides[1].has(one), std::min(one.hint, kFewestColumns),
                        -one.variable);
    };
    const Dimension& columns = *std::ranges::max_element(contraction_.free, {}, rank);
    const size_t side = right.has(columns) || !left.has(columns) ? 1 : 0;
    if (!is_long) return offer(kHuge, {Lanes::AlongColumns, columns, side});
    const double rows = work_ * width_ / count_in(contraction_.sides[side]);
    const double loads = std::max(1.1, 1 / std::min(rows, 3.0) + 0.25);
    offer(work_ * idle_factor(term->hint) * loads + results_ * kSumAcross,
          {Lanes::AlongTerms, columns, side});
  }

  static constexpr double kHuge = 1e300;

  Values& values_;
  const Packs& packs_;
  const Contraction& contraction_;
  const Machine machine_;
  const Dimensions loops_;
  const int width_;
  const double results_;
  const double work_;
  double least_ = kHuge;
  LaneChoice best_;
};

}  // namespace

LaneChoice choose_lanes(Values& values, const Packs& packs, const Contraction& contraction) {
  return Chooser(values, packs, contraction).run();
}

int panel_for(const Machine& machine, Element element, int64_t columns) {
  const int lanes = machine.lanes_for(element);
  const int widest = lanes * (machine.vector_registers > 2 * kSums ? 4 : 2);
  // The last panel is as wide as a power of two. Three quarters of a wide one are better had as two.
  const int64_t rest = columns % widest;
  const bool wastes =
      widest > 2 * lanes && rest > widest / 2 && rest <= 3 * widest / 4 && columns < 8 * widest;
  return static_cast<int>(std::min<uint64_t>(wastes ? widest / 2 : widest, std::bit_ceil<uint64_t>(columns)));
}

int rows_for(const Machine& machine, Element element, int columns) {
  const int vectors = std::max(1, columns / machine.lanes_for(element));
  // Past these, loads or addresses are what a tile runs out of.
  const int most = vectors == 1 ? kSums : 12;
  // By lanes, each row keeps its next terms in a register. Else all rows take turns in one.
  const int for_row = vectors + (machine.multiplies_by_lane ? 1 : 0);
  return std::clamp((machine.vector_registers - vectors - 1) / for_row, 1, most);
}

}  // namespace rushlight::schedule
