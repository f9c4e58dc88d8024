#include "schedule/products.h"

#include <bit>

#include "schedule/words.h"

namespace rushlight::schedule {
namespace {

using Side = Contraction::Side;
using Lanes = Product::Lanes;
using Axis = kernel::Packing::Axis;
using primitives::DotForm;

constexpr int kColumnsOfDotTile = 4;
/// A longer sum is taken in chunks, whatever the caches, so that its rounding errors grow slowly.
constexpr int64_t kLongestChunk = 1024;
/// A window up to this wide is written out, so that the rows of a tile share their loads.
constexpr int64_t kWidestUnrolledWindow = 9;
/// In multiply-adds. Less work is not worth longer code.
constexpr int64_t kLeastUnrolledWork = 1 << 16;
/// An epilogue that costs no more than this for a whole tile is written for each of its rows.
constexpr int64_t kCostliestInlineEpilogue = 200;
/// With more rows than this, the wait for a weight's first load no longer counts.
constexpr int64_t kMostRowsToPrefetch = 2048;
/// One tile of rows only reads the weights. Memory gives most to one stream that is fetched so far ahead.
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kFewestTilesToShare = 16;
/// With few rows, the time goes in reading the right operand.
constexpr int64_t kRowsForReading = 3;
/// Fewer tiles take their factors out of words themselves.
constexpr int64_t kFewestTilesToUnpack = 8;
constexpr int64_t kFewestTilesInBlock = 8;
constexpr int64_t kMostTilesInBlock = 48;
/// A left operand whose terms are so far apart is packed, if so many columns repay that.
constexpr int64_t kFarBytes = 1024;
constexpr int64_t kColumnsToRepay = 128;
constexpr int kRowPanel = 16;

class Tiler {
 public:
  Tiler(Values& values, Packs& packs, const Contraction& contraction, const LaneChoice& choice)
      : values_(values),
        machine_(values.machine),
        packs_(packs),
        contraction_(contraction),
        choice_(choice),
        left_(contraction.sides[1 - choice.right]),
        right_(contraction.sides[choice.right]),
        element_(contraction.node.element),
        width_(machine_.lanes_for(element_)),
        product_{.node = &contraction.node,
                 .columns = choice.columns,
                 .terms = contraction.terms,
                 .lanes = choice.lanes} {}

  Product run() {
    sort_dimensions();
    const std::vector<Axis> word = contraction_.words != nullptr ? count_in_words() : std::vector<Axis>();
    product_.epilogue = contraction_.epilogue(values_, choice_.columns);
    merge(product_.rows);
    merge(product_.batch);
    if (product_.lanes == Lanes::AlongTerms) {
      tile_dot_products();
    } else {
      tile_columns();
    }
    int panel = product_.panel;
    if (choice_.packs) {
      panel = packs_.panel_of(contraction_, choice_.right, product_.columns, panel);
      packs_.pack_all(right_, product_.batch, product_.columns, product_.terms, panel, contraction_.node,
                      word);
    }
    merge(product_.terms, product_.dots ? product_.dots->block_terms : 0);
    block_for_caches();
    prefetch(panel);
    fetch_for_epilogue();
    unroll();
    place_sums();
    pack_far_terms();
    count_in_panels_of(panel);
    place_unpacked();
    product_.left = in_panels(left_.at, product_.columns, product_.panel);
    product_.right = in_panels(right_.at, product_.columns, panel);
    for (Decoding::Step& step : right_.decoding.steps) step.at = in_panels(step.at, product_.columns, panel);
    (product_.dots ? product_.dots->scale : product_.decoding) = right_.decoding;
    return product_;
  }

 private:
  bool is_depthwise() const { return product_.lanes == Lanes::AlongColumns && left_.has(product_.columns); }
  /// Whether even a tile of one panel takes in its weights faster than memory gives them.
  bool is_streamed() const { return product_.dots || info(right_.source->element).bytes == 2; }
  int64_t stride_of(const Side& side, const Dimension& loop) const {
    return std::abs(values_.hint(side.stride(loop)));
  }
  int64_t bytes(int64_t count) const { return count * info(element_).bytes; }
  /// Whether the rows of a tile meet the same elements at different turns of this loop.
  bool slides(const Dimension& term) const {
    if (product_.rows.empty() || !left_.has(term)) return false;
    const int64_t stride = stride_of(left_, product_.rows.back());
    return stride < stride_of(left_, term) * term.hint &&
           stride_of(left_, term) < stride * product_.rows.back().hint;
  }

  void sort_dimensions() {
    for (const Dimension& loop : contraction_.free) {
      if (loop.variable != product_.columns.variable)
        (right_.has(loop) ? product_.batch : product_.rows).push_back(loop);
    }
    sort_by_stride(values_, product_.rows, left_);
    Dimensions& terms = product_.terms;
    sort_by_stride(values_, terms, left_);
    if (product_.lanes == Lanes::AlongTerms) {
      const auto is_dense = [&](const Dimension& term) {
        return left_.stride(term) == 1 && right_.stride(term) == 1;
      };
      const auto dense = std::ranges::find_if(terms, is_dense);
      std::rotate(dense, dense + 1, terms.end());
    } else if (!is_depthwise() && terms.size() > 1 && slides(terms.back())) {
      // Loads that several terms share would be kept in registers that the sums need.
      std::swap(terms.back(), terms.end()[-2]);
    }
  }

  /// Puts the terms that count blocks first, and has the last one count words. It gives the axes of a word.
  std::vector<Axis> count_in_words() {
    const Factors::Words& words = *contraction_.words;
    Dimensions& terms = product_.terms;
    std::erase_if(terms, [&](const Dimension& term) { return term.variable == words.nibble_variable; });
    std::ranges::sort(terms, {}, [&](const Dimension& term) {
      const bool is_block = std::ranges::count(words.block_variables, term.variable) > 0;
      return std::tuple(!is_block, term.variable == words.variable, -stride_of(left_, term), term.variable);
    });
    product_.dots = {words.form, words.nibble_variable, words.block_variables.size()};
    product_.dots->in_digits = words.form == DotForm::Pairs && words.fits_digits && machine_.has_fused_dots &&
                               machine_.lacks_pair_dots;
    const int64_t stride = values_.hint(right_.stride(terms.back()));
    const int parts = terms_in_word(words.form);
    for (Side* side : {&left_, &right_})
      side->at.offset = side->at.offset.with(words.variable, Polynomial::variable(words.variable) * parts);
    const int64_t count = terms.back().hint / parts;
    terms.back() = {words.variable, count, count, 1, count};
    // Neighbouring terms go in different halves, so that the same byte of each half makes a pair.
    if (words.form == DotForm::Pairs) return {{2, stride}, {2, 2 * stride}};
    return {{parts, stride}};
  }

  /// In multiply-adds of floats, the work of one turn of the terms.
  int64_t weight_of_term() const {
    if (!product_.dots) return 1;
    return int64_t{product_.dots->form == DotForm::Pairs ? 2 : 1} * (product_.dots->nibble_variable ? 2 : 1);
  }

  bool unpacks() const {
    return weight_of_term() > 1 && !product_.dots->in_digits && tile_count() >= kFewestTilesToUnpack;
  }

  /// Makes one loop of neighbours that everything walks as one. The first `kept` stay as they are.
  void merge(Dimensions& loops, size_t kept = 0) {
    Epilogue& epilogue = product_.epilogue;
    std::vector<Polynomial*> offsets = {&left_.at.offset, &right_.at.offset, &epilogue.store.offset};
    for (Decoding::Step& step : right_.decoding.steps) offsets.push_back(&step.at.offset);
    for (size_t inner = loops.size(); inner-- > kept + 1;) {
      const Dimension outer = loops[inner - 1];
      Dimension& next = loops[inner];
      const auto is_seamless = [&](const Polynomial& offset) {
        return offset.coefficient(outer.variable) == offset.coefficient(next.variable) * next.extent;
      };
      if (!std::ranges::all_of(offsets, [&](const Polynomial* offset) { return is_seamless(*offset); }) ||
          !std::ranges::all_of(values_.survey(*epilogue.stage, epilogue.index, true).accesses, is_seamless,
                               &Access::offset))
        continue;
      for (Polynomial* offset : offsets) *offset = offset->without(outer.variable);
      epilogue.index = with(epilogue.index, outer.variable, 0);
      next = {next.variable, next.extent * outer.extent, next.hint * outer.hint, 1, next.bound * outer.bound};
      loops.erase(loops.begin() + static_cast<ptrdiff_t>(inner) - 1);
    }
  }

  /// `most` is the tallest tile, and one of fewer than `fewest` rows would leave the multipliers waiting.
  void tile_rows(int most, int fewest) {
    const Dimensions& rows = product_.rows;
    if (rows.empty()) return;
    const int64_t line = rows.back().hint;
    product_.spans_lines = rows.size() > 1 && line < fewest * divide_up(line, most);
    // Rows that are not evenly apart each need a register for their address.
    const bool are_even = !product_.spans_lines && left_.stride(rows.back()).constant();
    const int64_t length = product_.spans_lines ? count_of(rows).hint : line;
    product_.tile_rows = static_cast<int>(even_piece(length, are_even ? most : std::min(most, kSums)));
  }

  void tile_dot_products() {
    const int64_t columns = product_.columns.hint;
    const bool is_flat = product_.rows.empty();
    product_.panel = static_cast<int>(
        std::min<uint64_t>(is_flat ? kSums : kColumnsOfDotTile, std::bit_ceil<uint64_t>(columns)));
    tile_rows(3 * machine_.vector_registers / 4 / kColumnsOfDotTile, 1);
  }

  /// The most rows of so many vectors that the registers hold.
  int tallest_tile(int vectors) const {
    const int most = rows_for(machine_, element_, product_.panel);
    if (!product_.dots) return most;
    const Dots& dots = *product_.dots;
    // Each sum has a register for each digit.
    if (dots.in_digits)
      return std::clamp((machine_.vector_registers / vectors - (dots.nibble_variable ? 3 : 2)) / 2, 1, most);
    // A word stays in its register while its first half is multiplied.
    if (dots.form == DotForm::BFloat16Pairs && !machine_.has_bfloat16_dots) return std::max(1, most - 1);
    // Without an instruction for them, quads need registers for a constant and for what is halfway.
    if (parts_in(dots.form) == 4 && !machine_.has_fused_dots && vectors > 1)
      return std::min(most, (machine_.vector_registers - vectors - 3) / vectors);
    return most;
  }

  void tile_columns() {
    const int64_t columns = product_.columns.hint;
    const int64_t rows = count_of(product_.rows).hint;
    if (is_depthwise() && !product_.rows.empty()) {
      // One vector of channels at a time leaves registers for a row of the filter.
      product_.panel = static_cast<int>(std::min<uint64_t>(width_, std::bit_ceil<uint64_t>(columns)));
      return tile_rows(machine_.vector_registers / 2, 2);
    }
    product_.panel = panel_for(machine_, element_, columns);
    const int vectors = std::max(1, product_.panel / width_);
    const int most = tallest_tile(vectors);
    tile_rows(most, std::min(3 * most / 4, (kSums + vectors) / vectors) + (vectors > 2 ? 2 : 0));
    // With few rows, a tile is wider instead.
    const int64_t more = std::bit_floor<uint64_t>(std::max<int64_t>(kSums / (rows * vectors), 1));
    if (!choice_.packs) {
      product_.panel =
          static_cast<int>(std::min<uint64_t>(product_.panel * more, std::bit_ceil<uint64_t>(columns)));
    } else if (product_.columns.extent.constant()) {
      // Each packed panel is a stream of its own.
      const int packed = packs_.panel_of(contraction_, choice_.right, product_.columns, product_.panel);
      const int64_t most_panels =
          is_streamed() ? std::clamp<int64_t>(packed / product_.panel, 1, more) : more;
      product_.tile_panels = static_cast<int>(std::clamp<int64_t>(columns / product_.panel, 1, most_panels));
    }
  }

  int64_t tile_count() const {
    const int64_t rows = count_of(product_.rows).hint;
    const int64_t line = product_.rows.empty() || product_.spans_lines ? rows : product_.rows.back().hint;
    return rows / line * divide_up(line, product_.tile_rows);
  }

  void block_for_caches() {
    const int64_t tiles = tile_count();
    const Count terms = count_of(product_.terms);
    const int64_t strip = int64_t{product_.panel} * product_.tile_panels;
    // Groups that lie side by side in a row are done while that is in the cache.
    Dimensions outside;
    Dimensions inside;
    for (const Dimension& loop : product_.batch) {
      const bool is_inside =
          !product_.rows.empty() && stride_of(left_, loop) < stride_of(left_, product_.rows.back());
      (is_inside ? inside : outside).push_back(loop);
    }
    const int64_t right_bytes = bytes(terms.hint * product_.columns.hint * count_of(inside).hint);
    const bool stays_near =
        !unpacks() && right_bytes <= machine_.second_cache_bytes / 8 &&
        (tiles * count_of(outside).hint >= kFewestTilesToShare || product_.columns.hint <= strip ||
         (values_.memory.in_sweep() && right_bytes <= machine_.first_cache_bytes / 2));
    const Polynomial sum_cost = terms.exact * weight_of_term() + product_.epilogue.cost;
    Polynomial cost = (Polynomial(product_.tile_rows) + kRowsForReading) * sum_cost;
    int64_t longest = kLongestChunk * (product_.lanes == Lanes::AlongTerms ? width_ : 1);
    if (stays_near || is_depthwise()) {
      product_.batch = outside;
      product_.groups = inside;
      cost = cost * product_.columns.extent * count_of(inside).exact;
    } else {
      if (tiles > 1 && product_.lanes == Lanes::AlongColumns)
        longest = std::min(longest, machine_.second_cache_bytes / 8 / bytes(strip * weight_of_term()));
      // What the windows of neighbouring rows share counts once.
      int64_t row = weight_of_term();
      for (const Dimension& term : product_.terms) row *= slides(term) ? 1 : term.hint;
      const int64_t fit = machine_.second_cache_bytes / 4 / bytes(row * product_.tile_rows);
      product_.block_tiles =
          even_piece(tiles, std::clamp<int64_t>(fit, kFewestTilesInBlock, kMostTilesInBlock));
      cost = cost * strip * product_.block_tiles;
    }
    const Dimension& first = product_.terms.front();
    const int64_t turns = std::max<int64_t>(longest / (terms.hint / first.hint), 1);
    if (!first.extent.constant()) {
      if (first.bound.constant().value_or(turns + 1) > turns) product_.chunk = turns;
    } else if (first.hint > turns) {
      const int64_t unit = product_.terms.size() > 1 ? 1 : 4 * width_;
      product_.chunk = divide_up(even_piece(first.hint, turns), unit) * unit;
    }
    if (values_.may_thread(count_of(contraction_.free).exact * sum_cost *
                           (tiles > 1 ? 1 : 1 + kRowsForReading)))
      product_.threaded_cost = cost;
  }

  void prefetch(int packed) {
    const int64_t tiles = tile_count();
    if (!choice_.packs || !packs_.is_frozen(contraction_.sides[choice_.right], contraction_.loops()) ||
        product_.block_tiles == 0 || tiles * product_.tile_rows > kMostRowsToPrefetch)
      return;
    const int64_t terms = count_of(product_.terms).hint;
    if (tiles > 1 && product_.tile_panels == 1) {
      product_.prefetch =
          packed * (product_.chunk > 0 ? terms / product_.terms[0].hint * product_.chunk : terms);
    } else if (tiles == 1 && is_streamed() && product_.panel * product_.tile_panels <= packed) {
      product_.prefetch = kBytesAhead / (product_.dots ? 4 : 2);
    }
  }

  /// A block goes down the rows, which no processor foresees, and narrow factors leave it less time to wait.
  void fetch_for_epilogue() {
    if (!is_streamed() || product_.block_tiles == 0 || product_.lanes != Lanes::AlongColumns) return;
    const Epilogue& epilogue = product_.epilogue;
    std::vector<Access> accesses = values_.survey(*epilogue.stage, epilogue.index, true).accesses;
    accesses.push_back({.buffer = epilogue.store.buffer, .offset = epilogue.store.offset});
    for (const Access& access : accesses) {
      const auto varies = [&](const Dimension& row) { return access.offset.mentions(row.variable); };
      if (access.buffer >= 0 && access.offset.coefficient(product_.columns.variable) == 1 &&
          !access.offset.mentions(variables::kUnknown) &&
          (tile_count() == 1 || std::ranges::any_of(product_.rows, varies)))
        product_.by_columns.push_back({access.buffer, access.offset});
    }
  }

  void unroll() {
    const Dimension& last = product_.terms.back();
    if (product_.lanes == Lanes::AlongTerms || !last.extent.constant() || product_.dots ||
        (count_of(contraction_.loops()).hint < kLeastUnrolledWork && !values_.memory.in_sweep()))
      return;
    if (is_depthwise()) {
      const bool is_chunked = product_.chunk > 0 && product_.terms.size() == 1;
      if (last.hint <= kWidestUnrolledWindow && !is_chunked) product_.unroll = static_cast<int>(last.hint);
    } else if (!slides(last) && machine_.unrolls_terms) {
      const int most = machine_.vector_registers > 2 * kSums && !machine_.multiplies_by_lane ? 2 : 4;
      for (int turns = 2; turns <= most; ++turns) {
        if (last.hint % turns == 0 && (product_.terms.size() > 1 || product_.chunk % turns == 0))
          product_.unroll = turns;
      }
    }
  }

  /// A transposed left operand has a cache line for each term, of which a tile uses little, and those lines
  /// push each other out of the cache.
  void pack_far_terms() {
    if (product_.lanes != Lanes::AlongColumns || is_depthwise() || product_.rows.empty() ||
        product_.terms.size() > 1 || product_.dots)
      return;
    const Dimension& line = product_.rows.back();
    const Dimension& term = product_.terms[0];
    if (left_.stride(line) != 1 || line.hint < kRowPanel || product_.tile_rows > kSums ||
        product_.columns.hint < kColumnsToRepay || bytes(stride_of(left_, term)) < kFarBytes ||
        bytes(stride_of(left_, term) * term.hint) < machine_.second_cache_bytes / 2)
      return;
    Dimensions outer = product_.batch;
    outer.insert(outer.end(), product_.groups.begin(), product_.groups.end());
    outer.insert(outer.end(), product_.rows.begin(), product_.rows.end() - 1);
    product_.row_panel = kRowPanel;
    left_.at = packs_.pack(left_, outer, line, product_.terms, kRowPanel, contraction_.node);
    left_.at.offset = left_.at.offset.with(variables::kPanel, Polynomial::variable(variables::kRowPanel))
                          .with(variables::kLane, Polynomial::variable(variables::kRowInPanel));
  }

  void place_sums() {
    const int64_t vectors = int64_t{product_.tile_rows} * product_.tile_panels;
    const bool are_rows_exact = product_.tile_rows == 1 || product_.rows.back().extent.constant();
    // A tile that hangs over the end finishes the last row again. That does no harm unless it is done in
    // place.
    const bool is_exact =
        (values_.memory.in_sweep() && values_.owns_buffer(*product_.epilogue.stage)) ||
        (are_rows_exact && (!product_.spans_lines || count_of(product_.rows).exact.constant()));
    const bool is_dense = product_.epilogue.store.offset.coefficient(product_.columns.variable) == 1;
    if (product_.chunk == 0 && product_.lanes == Lanes::AlongColumns && is_exact &&
        (is_dense || vectors == 1) &&
        (vectors == 1 || vectors * product_.epilogue.cost <= kCostliestInlineEpilogue))
      return;
    const int64_t tiles = product_.chunk > 0 ? std::max<int64_t>(product_.block_tiles, 1) : 1;
    product_.sums = values_.memory.add_private(element_, tiles * vectors * product_.panel);
  }

  void place_unpacked() {
    if (!unpacks() || product_.tile_panels > 1) return;
    Polynomial offset = Polynomial::variable(variables::kLane);
    int64_t count = product_.panel * weight_of_term();
    for (size_t i = product_.terms.size(); i-- > 0;) {
      offset = offset + Polynomial::variable(product_.terms[i].variable) * count;
      count *= i == 0 && product_.chunk > 0 ? product_.chunk : product_.terms[i].hint;
    }
    product_.dots->unpacked = {values_.memory.add_private(Element::Int32, count), offset};
  }

  /// A tile keeps its shape, and takes several of the packed panels or a part of one.
  void count_in_panels_of(int packed) {
    const int strip = product_.panel * product_.tile_panels;

    product_.panel = strip >= packed ? packed : product_.panel;
    product_.tile_panels = std::max(1, strip / packed);
    product_.panel_parts = packed / product_.panel;
  }

  Values& values_;
  const Machine& machine_;
  Packs& packs_;
  const Contraction& contraction_;
  const LaneChoice& choice_;
  Side left_;
  Side right_;
  const Element element_;
  const int width_;
  Product product_;
};

}  // namespace

Product plan_product(Values& values, Packs& packs, const Contraction& contraction, const LaneChoice& choice) {
  return Tiler(values, packs, contraction, choice).run();
}

}  // namespace rushlight::schedule
