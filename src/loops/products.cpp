#include "loops/products.h"

#include <bit>

#include "loops/dots.h"

namespace rushlight::loops {
namespace {

using schedule::count_of;
using schedule::Dimension;
using schedule::Product;
using schedule::variables::kLane;
using schedule::variables::kPanel;

constexpr int kCacheLine = 64;

class ProductWriter {
 public:
  ProductWriter(Elements& elements, const Product& plan)
      : elements_(elements),
        writer_(elements.writer),
        plan_(plan),
        along_(std::span(plan.rows).last(plan.spans_lines ? plan.rows.size()
                                                          : std::min<size_t>(plan.rows.size(), 1))),
        lines_(std::span(plan.rows).first(plan.rows.size() - along_.size())),
        length_(count_of(along_).exact),
        tiles_in_line_(writer_.divide_up(length_, plan.tile_rows)),
        strip_(plan.panel * plan.tile_panels) {}

  void run() {
    const Polynomial tiles = tiles_in_line_ * count_of(lines_).exact;
    const Polynomial batch = count_of(plan_.batch).exact;
    if (plan_.block_tiles == 0)
      return writer_.share_out(batch * tiles, plan_.threaded_cost,
                               [&](const Polynomial& item) { write_tile_item(item, tiles); });
    const Polynomial blocks = writer_.divide_up(tiles, plan_.block_tiles);
    const Polynomial strips = writer_.divide_up(plan_.columns.extent, strip_);
    writer_.share_out(batch * blocks * strips, plan_.threaded_cost, [&](Polynomial item) {
      const Polynomial strip = writer_.take(item, strips);
      const Polynomial first = writer_.take(item, blocks) * plan_.block_tiles;
      const Polynomial count = blocks == 1 || plan_.block_tiles == 1
                                   ? writer_.minimum(tiles, plan_.block_tiles)
                                   : writer_.minimum(tiles - first, plan_.block_tiles);
      const Bindings outer = take_digits(writer_, item, plan_.batch);
      with_strip(strip, [&](const Strip& columns) { write_block(outer, first, count, columns); });
    });
  }

 private:
  /// The rows of a tile.
  struct Rows {
    Bindings line;
    Polynomial first;
    /// It is less than the number of `each` if the tile hangs over the end, where it repeats the last row.
    Polynomial count;
    std::vector<Bindings> each;
  };
  /// Its columns: some panels, of which `width` lanes count.
  struct Strip {
    Polynomial panel;
    int panels = 1;
    int lanes = 1;
    Polynomial width;
  };
  struct Chunk {
    Writer::Range range;
    Polynomial number;
    Polynomial count;
  };

  void write_tile_item(Polynomial item, const Polynomial& tiles) {
    const Polynomial tile = writer_.take(item, tiles);
    with_rows(take_digits(writer_, item, plan_.batch), tile, [&](const Rows& rows) {
      for_each_index(plan_.groups, [&] {
        for_strips([&](const Strip& strip) {
          for_chunks([&](const Chunk& chunk) { write_sums(rows, strip, chunk, 0); });
        });
      });
    });
  }

  void write_block(const Bindings& outer, const Polynomial& first, const Polynomial& count,
                   const Strip& strip) {
    for_chunks([&](const Chunk& chunk) {
      unpack(outer, strip, chunk);
      stream_ = stream_after(outer, strip, chunk);
      writer_.count({0, count}, [&](const Polynomial& slot) {
        with_rows(outer, first + slot,
                  [&](const Rows& rows) { write_sums(rows, strip, chunk, plan_.chunk > 0 ? slot : 0); });
      });
    });
  }

  void unpack(const Bindings& outer, const Strip& strip, const Chunk& chunk) {
    if (!plan_.dots || !plan_.dots->unpacked) return;
    const Operand from = outer.apply(columns_in(strip.panel).apply(plan_.right));
    const Operand to = unpacked_in(*plan_.dots->unpacked, chunk);
    writer_.loop(plan_.terms[0].variable, chunk.range, 1, 1, [&] {
      for_each_index(std::span(plan_.terms).subspan(1), [&] {
        writer_.loop(kLane, {0, strip.width}, strip.lanes, strip.lanes,
                     [&] { unpack_word(writer_, *plan_.dots, from, to, plan_.panel); });
      });
    });
  }

  /// The buffer starts with the chunk.
  Operand unpacked_in(const Operand& unpacked, const Chunk& chunk) const {
    return {unpacked.buffer,
            unpacked.offset - unpacked.offset.coefficient(plan_.terms[0].variable) * chunk.range.begin};
  }

  /// The tiles of a block share out the fetching of the weights that come next.
  std::optional<Tile::Stream> stream_after(const Bindings& outer, const Strip& strip, const Chunk& chunk) {
    if (plan_.prefetch == 0) return std::nullopt;
    Bindings start = outer.with(kLane, 0).with(plan_.terms[0].variable, chunk.range.begin);
    for (const Dimension& term : plan_.terms) start = start.with(term.variable, 0);
    const int64_t stride = plan_.right.offset.coefficient(kPanel).constant().value();
    Polynomial next = start.apply(columns_in(strip.panel).apply(plan_.right.offset)) + plan_.prefetch;
    // After the last chunk comes the next strip, and not the next panel.
    if (plan_.tile_panels > 1)
      next =
          next + writer_.combine(Prim::Div, chunk.number + 1, chunk.count) * stride * (plan_.tile_panels - 1);
    const int64_t turn = int64_t{plan_.panel} * plan_.panel_parts * plan_.unroll;
    return Tile::Stream{plan_.right.buffer, writer_.declare(writer_.first_lane(next)),
                        schedule::divide_up(turn, plan_.block_tiles), plan_.tile_panels, stride};
  }

  /// For the right operand, whose panels may be wider than a tile's.
  Bindings columns_in(Polynomial panel) {
    const Polynomial part = writer_.take(panel, plan_.panel_parts);
    return {{{kPanel, panel}, {kLane, part * plan_.panel + lane_}}};
  }

  void for_each_index(std::span<const Dimension> loops, const std::function<void()>& fill) {
    if (loops.empty()) return fill();
    writer_.loop(loops[0].variable, {0, loops[0].extent}, 1, 1,
                 [&] { for_each_index(loops.subspan(1), fill); });
  }

  Bindings row_at(const Bindings& line, Polynomial position) {
    if (along_.empty()) return line;
    return take_digits(writer_, position, along_.subspan(1), line).with(along_[0].variable, position);
  }

  void with_rows(const Bindings& outer, Polynomial tile, const std::function<void(const Rows&)>& fill) {
    const Polynomial number = lines_.empty() ? tile : writer_.take(tile, tiles_in_line_);
    Rows rows{.line = take_digits(writer_, tile, lines_, outer)};
    if (const std::optional<int64_t> length = length_.constant()) {
      return EvenTiles(*length, plan_.tile_rows)
          .write(writer_, number, [&](const Polynomial& first, int height) {
            rows = {rows.line, first, height};
            for (int r = 0; r < height; ++r) rows.each.push_back(row_at(rows.line, first + r));
            fill(rows);
          });
    }
    rows.first = number * plan_.tile_rows;
    rows.count = plan_.tile_rows == 1 ? 1 : writer_.minimum(length_ - rows.first, plan_.tile_rows);
    for (int r = 0; r < plan_.tile_rows; ++r)
      rows.each.push_back(
          row_at(rows.line, r == 0 ? rows.first : writer_.minimum(rows.first + r, length_ - 1)));
    fill(rows);
  }

  Strip whole_strip(const Polynomial& number) {
    const Polynomial& columns = plan_.columns.extent;
    return {number * plan_.tile_panels, plan_.tile_panels, plan_.panel,
            columns.constant() ? plan_.panel : writer_.minimum(columns - number * plan_.panel, plan_.panel)};
  }

  /// What a constant number of columns leaves after its whole strips, in code no wider than that.
  void write_edge(int64_t columns, const std::function<void(const Strip&)>& fill) {
    const int64_t first = columns / strip_ * plan_.tile_panels;
    const auto panels = static_cast<int>(columns / plan_.panel - first);
    const int64_t rest = columns % plan_.panel;
    if (panels > 0) fill({first, panels, plan_.panel, plan_.panel});
    if (rest > 0) fill({first + panels, 1, static_cast<int>(std::bit_ceil<uint64_t>(rest)), rest});
  }

  void with_strip(const Polynomial& number, const std::function<void(const Strip&)>& fill) {
    const std::optional<int64_t> columns = plan_.columns.extent.constant();
    if (!columns || *columns % strip_ == 0) return fill(whole_strip(number));
    writer_.when_less(number, *columns / strip_, [&] { fill(whole_strip(number)); });
    writer_.when_less(*columns / strip_ - 1, number, [&] { write_edge(*columns, fill); });
  }

  void for_strips(const std::function<void(const Strip&)>& fill) {
    const std::optional<int64_t> columns = plan_.columns.extent.constant();
    writer_.count({0, columns ? *columns / strip_ : writer_.divide_up(plan_.columns.extent, strip_)},
                  [&](const Polynomial& number) { fill(whole_strip(number)); });
    if (columns) write_edge(*columns, fill);
  }

  void for_chunks(const std::function<void(const Chunk&)>& fill) {
    const Polynomial& extent = plan_.terms[0].extent;
    if (plan_.chunk == 0) return fill({{0, extent}, 0, 1});
    // A sum of no terms still has to be stored.
    const Polynomial count = writer_.combine(Prim::Max, writer_.divide_up(extent, plan_.chunk), 1);
    const bool is_even = extent.constant().value_or(plan_.chunk + 1) % plan_.chunk == 0;
    writer_.count({0, count}, [&](const Polynomial& number) {
      const Polynomial end = (number + 1) * plan_.chunk;
      fill({{number * plan_.chunk, is_even && extent.constant() ? end : writer_.minimum(end, extent)},
            number,
            count});
    });
  }

  Tile tile_for(const Chunk& chunk) const {
    Tile tile{.dots = plan_.dots ? &*plan_.dots : nullptr,
              .element = plan_.node->element,
              .unroll = plan_.unroll,
              .slides = plan_.left.offset.mentions(kLane),
              .stream = stream_};
    for (const Dimension& term : plan_.terms) tile.terms.push_back({term.variable, {0, term.extent}});
    tile.terms[0].range = chunk.range;
    return tile;
  }

  void add_factors(Tile& tile, Bindings bindings, const Bindings& columns) const {
    if (plan_.row_panel > 0) {
      Polynomial row = bindings.apply(Polynomial::variable(plan_.rows.back().variable));
      bindings = bindings.with(schedule::variables::kRowInPanel, writer_.take(row, plan_.row_panel));
      bindings = bindings.with(schedule::variables::kRowPanel, row);
    }
    tile.factors.emplace_back(bindings.apply(plan_.left), bindings.apply(columns.apply(plan_.right)));
    const schedule::Decoding& decoding = plan_.dots ? plan_.dots->scale : plan_.decoding;
    if (!decoding.steps.empty()) tile.decodings.push_back(bindings.apply(columns.apply(decoding)));
  }

  Polynomial place_of_sum(const Polynomial& slot, const Polynomial& row, const Polynomial& panel,
                          const Polynomial& lane) const {
    return ((slot * plan_.tile_rows + row) * plan_.tile_panels + panel) * plan_.panel + lane;
  }

  void fetch_for_epilogue(const Rows& rows, const Strip& strip) {
    for (const auto& [buffer, offset] : plan_.by_columns) {
      const int line = kCacheLine / info(writer_.routine().buffers[buffer].element).bytes;
      for (const Bindings& row : rows.each) {
        for (int column = 0; column < strip.panels * strip.lanes; column += line)
          writer_.prefetch(
              buffer, row.with(plan_.columns.variable, strip.panel * plan_.panel + column).apply(offset));
      }
    }
  }

  void write_sums(const Rows& rows, const Strip& strip, const Chunk& chunk, const Polynomial& slot) {
    fetch_for_epilogue(rows, strip);
    if (plan_.lanes == Product::Lanes::AlongTerms) {
      write_dot_products(rows, strip, chunk, slot);
    } else {
      writer_.loop(kLane, {0, strip.width}, strip.lanes, strip.lanes,
                   [&] { write_outer_products(rows, strip, chunk, slot); });
    }
    if (!plan_.sums) return;
    writer_.when_less(chunk.count - 2, chunk.number, [&] {
      writer_.count({0, rows.count}, [&](const Polynomial& r) {
        const Bindings row = row_at(rows.line, rows.first + r);
        writer_.count({0, strip.panels}, [&](const Polynomial& p) {
          writer_.loop(kLane, {0, strip.width}, strip.lanes, strip.lanes, [&] {
            finish(row, strip.panel + p, writer_.load(*plan_.sums, place_of_sum(slot, r, p, lane_)));
          });
        });
      });
    });
  }

  void write_outer_products(const Rows& rows, const Strip& strip, const Chunk& chunk,
                            const Polynomial& slot) {
    Tile tile = tile_for(chunk);
    std::vector<Bindings> columns;
    for (int p = 0; p < strip.panels; ++p) columns.push_back(columns_in(strip.panel + p));
    std::vector<Polynomial> places;
    for (int r = 0; r < std::ssize(rows.each); ++r) {
      for (int p = 0; p < strip.panels; ++p) {
        add_factors(tile, rows.each[r].with(kPanel, strip.panel + p), columns[p]);
        places.push_back(place_of_sum(slot, r, p, lane_));
      }
    }
    if (plan_.dots && plan_.dots->unpacked) {
      tile.field_stride = plan_.panel;
      for (auto& [left, right] : tile.factors) right = unpacked_in(*plan_.dots->unpacked, chunk);
    }
    const std::vector<Id> sums = write_tile(writer_, tile);
    if (plan_.sums) return keep(sums, places, chunk);
    for (int i = 0; i < std::ssize(sums); ++i)
      finish(rows.each[i / strip.panels], strip.panel + i % strip.panels, writer_.read(sums[i]));
  }

  void write_dot_products(const Rows& rows, const Strip& strip, const Chunk& chunk, const Polynomial& slot) {
    Tile tile = tile_for(chunk);
    tile.slides = false;
    tile.term_lanes = elements_.schedule.machine.lanes_for(plan_.node->element);
    std::vector<Polynomial> places;
    for (int c = 0; c < strip.width.constant().value_or(strip.lanes); ++c) {
      const Polynomial lane = c == 0 ? 0 : writer_.minimum(c, strip.width - 1);
      for (int r = 0; r < std::ssize(rows.each); ++r) {
        add_factors(tile, rows.each[r].with(kPanel, strip.panel).with(kLane, lane), {});
        places.push_back(place_of_sum(slot, r, 0, c));
      }
    }
    std::vector<Id> sums = write_tile(writer_, tile);
    for (Id& sum : sums) sum = writer_.declare(writer_.across(Prim::Add, writer_.read(sum)));
    keep(sums, places, chunk);
  }

  /// Each chunk is summed from zero and then added, which is what keeps a long sum accurate.
  void keep(const std::vector<Id>& sums, const std::vector<Polynomial>& places, const Chunk& chunk) {
    writer_.when_less(0, chunk.number, [&] {
      for (size_t i = 0; i < sums.size(); ++i)
        writer_.accumulate(sums[i], Prim::Add, writer_.load(*plan_.sums, places[i]));
    });
    for (size_t i = 0; i < sums.size(); ++i) writer_.store(*plan_.sums, places[i], writer_.read(sums[i]));
  }

  void finish(const Bindings& row, const Polynomial& panel, Id sum) {
    write_epilogue(elements_, plan_.epilogue, row.with(plan_.columns.variable, panel * plan_.panel + lane_),
                   sum);
  }

  Elements& elements_;
  Writer& writer_;
  const Product& plan_;
  /// Tiles run along these dimensions of the rows, and the others count the lines.
  const std::span<const Dimension> along_;
  const std::span<const Dimension> lines_;
  const Polynomial length_;
  const Polynomial tiles_in_line_;
  const int strip_;
  const Polynomial lane_ = Polynomial::variable(kLane);
  std::optional<Tile::Stream> stream_;
};

}  // namespace

void write_step(Elements& elements, const schedule::Product& product) {
  ProductWriter(elements, product).run();
}

}  // namespace rushlight::loops
