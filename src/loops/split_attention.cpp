// Attention for a few rows. Each piece of the keys has a softmax of its own, relative to its own peak. The
// pieces' sums are then scaled to the highest of those peaks, and added.

#include <cmath>
#include <deque>

#include "loops/notation.h"
#include "loops/products.h"
#include "loops/tiles.h"

namespace rushlight::loops::notation {
namespace {

using schedule::Dimension;
using schedule::SplitAttention;

constexpr int64_t kCacheLine = 64;

/// A piece of one head's keys.
struct Piece {
  /// The key's variable counts from the piece's first.
  Bindings place;
  Polynomial count;
};

/// One of the two products, for a tile of rows.
struct Sums {
  /// A factor for each row, and the one that they share.
  std::vector<Operand> left;
  SplitAttention::Reading right;
  Dimension terms;
  Dimension results;
  std::vector<Operand> stores;
  /// What is read next, which is fetched at the pace at which `right` is read. Its offset has the key's
  /// variable, and `width` elements follow it.
  std::optional<Operand> ahead;
  int64_t width = 0;
};

class SplitWriter {
 public:
  SplitWriter(Elements& elements, const SplitAttention& plan)
      : elements_(elements),
        writer_(elements.writer),
        plan_(plan),
        element_(plan.node->element),
        lanes_(elements.schedule.machine.lanes_for(element_)),
        heads_(schedule::count_of(plan.batch).exact),
        rows_(schedule::count_of(plan.rows).exact) {}

  void run() {
    constexpr int64_t kCostOfKey = 30;
    const Polynomial keys = writer_.combine(Prim::Max, plan_.keys.extent, 1);
    pieces_ = writer_.divide_up(keys, plan_.piece_multiple * plan_.piece_keys) * plan_.piece_multiple;
    piece_length_ = writer_.divide_up(keys, pieces_);
    const Polynomial items = heads_ * pieces_;
    writer_.share_out(
        items, piece_length_ * rows_ * (4 * plan_.columns.hint + kCostOfKey), [&](const Polynomial& item) {
          const Piece piece = piece_of(item);
          const Piece next = piece_of(writer_.minimum(item + 1, items - 1));
          writer_.count({0, writer_.divide_up(rows_, plan_.tile_rows)}, [&](const Polynomial& tile) {
            write_tile(item, piece, next, tile * plan_.tile_rows);
          });
        });
    writer_.share_out(heads_ * rows_, pieces_ * (plan_.columns.hint + kCostOfKey),
                      [&](const Polynomial& row) { join_pieces(row); });
  }

 private:
  Value number(double value) { return converted(writer_, value, element_); }
  Value load(const Operand& operand) {
    return converted(writer_, {writer_, writer_.load(operand.buffer, operand.offset)}, element_);
  }
  void store(const Operand& operand, Value value) { writer_.store(operand.buffer, operand.offset, value.id); }
  Value across(Prim combine, Value vector) { return {writer_, writer_.across(combine, vector.id)}; }
  /// A row that is all -inf has no peak to subtract.
  static Value shift_for(Value peak) { return where(peak == -INFINITY, 0.0, peak); }
  static Value weight_of(Value score, Value shift) { return apply(Prim::Decay, score - shift); }

  Operand weight_at(const Polynomial& row, const Polynomial& key) const {
    return {plan_.weights, row * plan_.piece_keys + key};
  }
  /// The sums of a piece's row, which its peak and its total follow.
  Operand part_at(const Polynomial& item, const Polynomial& row, const Polynomial& column) const {
    return {plan_.parts, (item * rows_ + row) * plan_.part_stride + column};
  }
  Operand peak_at(const Polynomial& item, const Polynomial& row) const {
    return part_at(item, row, plan_.columns.hint);
  }
  Operand total_at(const Polynomial& item, const Polynomial& row) const {
    return part_at(item, row, plan_.columns.hint + 1);
  }

  Piece piece_of(Polynomial item) {
    const Polynomial first = writer_.name(writer_.first_lane(writer_.take(item, pieces_) * piece_length_));
    const Polynomial count = writer_.minimum(plan_.keys.extent - first, piece_length_);
    return {take_digits(writer_, item, plan_.batch).with(plan_.keys.variable, first + key_),
            writer_.combine(Prim::Max, count, 0)};
  }

  /// The rows of a tile that are past the last do its work again.
  Polynomial row_in_tile(const Polynomial& row) {
    return rows_.constant().value_or(1) % plan_.tile_rows == 0 ? row : writer_.minimum(row, rows_ - 1);
  }
  Bindings place_of(const Piece& piece, Polynomial row) {
    return take_digits(writer_, row, plan_.rows, piece.place);
  }

  /// Each key's elements, if they lie in a row.
  void look_ahead(Sums& sums, const Piece& piece, const Operand& operand, const Dimension& along) const {
    if (operand.offset.coefficient(along.variable) != 1 || !along.extent.constant()) return;
    sums.ahead = piece.place.with(along.variable, 0).apply(operand);
    sums.width = along.hint;
  }

  void write_tile(const Polynomial& item, const Piece& piece, const Piece& next,
                  const Polynomial& first_row) {
    Dimension keys = plan_.keys;
    keys.extent = piece.count;
    Sums scores{.results = keys};
    Sums mixed{.right = plan_.values, .terms = keys, .results = plan_.columns};
    mixed.right.at = piece.place.apply(plan_.values.at);
    for (int r = 0; r < plan_.tile_rows; ++r) {
      const Polynomial row = row_in_tile(first_row + r);
      if (plan_.scores) scores.left.push_back(place_of(piece, row).apply(plan_.scores->queries));
      scores.stores.push_back(weight_at(r, key_));
      mixed.left.push_back(weight_at(r, key_));
      mixed.stores.push_back(part_at(item, row, Polynomial::variable(plan_.columns.variable)));
    }
    // Memory is kept busy all along: the values come while the keys are read, and then the next keys do.
    if (plan_.scores) {
      scores.right = plan_.scores->keys;
      scores.right.at = piece.place.apply(scores.right.at);
      scores.terms = plan_.scores->depth;
      look_ahead(scores, piece, plan_.values.at, plan_.columns);
      look_ahead(mixed, next, plan_.scores->keys.at, plan_.scores->depth);
      write_sums(scores);
    }
    writer_.count({0, plan_.tile_rows},
                  [&](const Polynomial& r) { write_softmax(item, piece, r, row_in_tile(first_row + r)); });
    write_sums(mixed);
  }

  void write_sums(const Sums& sums) {
    const int lanes = sums.right.lanes;
    const bool is_along_terms = sums.right.is_along_terms;
    writer_.loop(sums.results.variable, {0, sums.results.extent}, is_along_terms ? 1 : lanes,
                 is_along_terms ? 1 : lanes, [&] {
                   if (is_along_terms && sums.results.variable == plan_.keys.variable)
                     fetch(sums, 0, sums.width);
                   std::deque<Variable> totals;
                   for (size_t r = 0; r < sums.left.size(); ++r) totals.emplace_back(number(0), lanes);
                   writer_.loop(sums.terms.variable, {0, sums.terms.extent}, is_along_terms ? lanes : 1,
                                is_along_terms ? lanes : 1, [&] {
                                  if (!is_along_terms && sums.terms.variable == plan_.keys.variable)
                                    fetch(sums, Polynomial::variable(sums.results.variable),
                                          std::min<int64_t>(lanes, sums.width));
                                  const Value shared = load(sums.right.at);
                                  for (size_t r = 0; r < totals.size(); ++r)
                                    totals[r].set(fused(load(sums.left[r]), shared, totals[r]));
                                });
                   for (size_t r = 0; r < totals.size(); ++r)
                     store(sums.stores[r], is_along_terms ? across(Prim::Add, totals[r]) : totals[r].get());
                 });
  }

  void fetch(const Sums& sums, const Polynomial& first, int64_t count) {
    if (!sums.ahead) return;
    const int64_t line = kCacheLine / info(writer_.routine().buffers[sums.ahead->buffer].element).bytes;
    for (int64_t offset = 0; offset < count; offset += line)
      writer_.prefetch(sums.ahead->buffer, sums.ahead->offset + first + offset);
  }

  /// Turns row `r` of the tile's products into weights. A NaN need not become the peak, since its weight is a
  /// NaN.
  void write_softmax(const Polynomial& item, const Piece& piece, const Polynomial& r, const Polynomial& row) {
    const Bindings place = place_of(piece, row);
    Index index;
    for (const Polynomial& part : plan_.index) index.push_back(place.apply(part));
    const int lanes = 2 * lanes_;
    const auto for_keys = [&](const Fill& fill) {
      writer_.loop(plan_.keys.variable, {0, piece.count}, lanes, lanes, fill);
    };
    const Operand weight = weight_at(r, key_);
    const Variable peaks(number(-INFINITY), lanes);
    for_keys([&] {
      if (plan_.scores) elements_.give_sum(load(weight).id);
      const Value score(writer_, elements_.get(*plan_.node->operands[0], index));
      elements_.forget();
      store(weight, score);
      peaks.set(where(peaks < score, score, peaks));
    });
    const Value peak = across(Prim::Max, peaks);
    const Value shift = shift_for(peak);
    const Variable totals(number(0), lanes);
    for_keys([&] {
      const Value decayed = weight_of(load(weight), shift);
      store(weight, decayed);
      totals.add(decayed);
    });
    store(peak_at(item, row), peak);
    store(total_at(item, row), across(Prim::Add, totals));
  }

  void join_pieces(Polynomial head) {
    const Polynomial row = writer_.take(head, rows_);
    const auto for_pieces = [&](const std::function<void(const Polynomial&)>& fill) {
      writer_.count({head * pieces_, (head + 1) * pieces_}, fill);
    };
    const Variable peak(number(-INFINITY));
    for_pieces([&](const Polynomial& item) { peak.set(max(peak, load(peak_at(item, row)))); });
    const Value shift = shift_for(peak);
    // Each piece's scale takes the place of its peak.
    const Variable total(number(0));
    for_pieces([&](const Polynomial& item) {
      const Value scale = weight_of(load(peak_at(item, row)), shift);
      store(peak_at(item, row), scale);
      total.set(fused(load(total_at(item, row)), scale, total));
    });
    Value share = 1.0 / total;
    if (!plan_.node->as<primitives::payload::Attention>().strict) share = where(total == 0.0, 0.0, share);

    Polynomial head_digits = head;
    Polynomial row_digits = row;
    const Operand result =
        take_digits(writer_, row_digits, plan_.rows, take_digits(writer_, head_digits, plan_.batch))
            .apply(plan_.store);
    const int lanes = plan_.columns.extent == 1 ? 1 : 2 * lanes_;
    writer_.loop(plan_.columns.variable, {0, plan_.columns.extent}, lanes, lanes, [&] {
      const Variable sum(number(0), lanes);
      for_pieces([&](const Polynomial& item) {
        const Value part = load(part_at(item, row, Polynomial::variable(plan_.columns.variable)));
        sum.set(fused(part, load(peak_at(item, row)), sum));
      });
      store(result, sum * share);
    });
  }

  Elements& elements_;
  Writer& writer_;
  const SplitAttention& plan_;
  const Element element_;
  const int lanes_;
  const Polynomial heads_;
  const Polynomial rows_;
  const Polynomial key_ = Polynomial::variable(plan_.keys.variable);
  /// For each head.
  Polynomial pieces_;
  Polynomial piece_length_;
};

}  // namespace
}  // namespace rushlight::loops::notation

namespace rushlight::loops {

void write_step(Elements& elements, const schedule::SplitAttention& attention) {
  notation::SplitWriter(elements, attention).run();
}

}  // namespace rushlight::loops
