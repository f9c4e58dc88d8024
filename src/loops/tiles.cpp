#include "loops/tiles.h"

#include <ranges>

#include "loops/decoder.h"
#include "loops/dots.h"

namespace rushlight::loops {
namespace {

constexpr int64_t kCacheLine = 64;

class TileWriter {
 public:
  TileWriter(Writer& writer, const Tile& tile)
      : writer_(writer),
        tile_(tile),
        element_(tile.element.value_or(writer.routine().buffers[tile.factors[0].first.buffer].element)),
        decodings_(tile.decodings) {
    for (const auto& [left, right] : tile.factors)
      factors_.emplace_back(with_named_base(left), with_named_base(right));
    for (schedule::Decoding& decoding : decodings_) {
      for (schedule::Decoding::Step& step : decoding.steps) step.at = with_named_base(step.at);
    }
  }

  std::vector<Id> run() {
    sums_ = declare_sums(element_);
    descend(0);
    return sums_;
  }

 private:
  std::vector<Id> declare_sums(Element element) {
    std::vector<Id> sums(factors_.size());
    for (Id& sum : sums)
      sum = writer_.declare(writer_.constant(element, 0), std::max(writer_.lanes(), tile_.term_lanes));
    return sums;
  }

  /// What does not move in the loops is worked out before them, once for all that lie a constant apart.
  Operand with_named_base(const Operand& operand) {
    Polynomial base = operand.offset.without(schedule::variables::kLane);
    for (const Tile::Term& term : tile_.terms) base = base.without(term.variable);
    if (tile_.dots != nullptr && tile_.dots->nibble_variable)
      base = base.without(*tile_.dots->nibble_variable);
    base = base - base.constant_term();
    const auto [place, is_new] = bases_.try_emplace(base);
    if (is_new) place->second = writer_.name(writer_.first_lane(base));
    return {operand.buffer, operand.offset - base + place->second};
  }

  void descend(size_t level) {
    if (tile_.dots != nullptr && level == tile_.dots->block_terms && block_sums_.empty())
      return write_block(level);
    const Tile::Term& term = tile_.terms[level];
    if (level + 1 < tile_.terms.size())
      return writer_.loop(term.variable, term.range, 1, 1, [&] { descend(level + 1); });
    Decoder hoisted(writer_);
    if (tile_.dots == nullptr) {
      for (const schedule::Decoding& decoding : decodings_) hoisted.hoist(decoding, term.variable);
    }
    writer_.loop(term.variable, term.range, tile_.term_lanes, tile_.term_lanes * tile_.unroll, [&] {
      if (tile_.stream) fetch_ahead(*tile_.stream);
      if (tile_.dots == nullptr) return write_turn(term.variable, hoisted);
      if (tile_.dots->in_digits) return write_digit_dots(writer_, *tile_.dots, factors_, block_sums_);
      write_dots(writer_, *tile_.dots, tile_.field_stride, factors_, block_sums_);
    });
  }

  /// Sums a block's words exactly, and then scales that.
  void write_block(size_t level) {
    block_sums_ =
        declare_sums(tile_.dots->form == primitives::DotForm::BFloat16Pairs ? element_ : Element::Int32);
    if (tile_.dots->in_digits)
      std::ranges::copy(declare_sums(Element::Int32), std::back_inserter(block_sums_));
    if (tile_.stream && level > 0) fetch_scales();
    descend(level);
    Decoder scales(writer_);
    for (size_t i = 0; i < sums_.size(); ++i) {
      if (tile_.dots->in_digits) {
        const Id high = writer_.read(block_sums_[sums_.size() + i]);
        writer_.accumulate(block_sums_[i], Prim::Add,
                           writer_.apply(Prim::Mul, {high, writer_.constant(Element::Int32, 256)}));
      }
      const Id block = writer_.cast(writer_.read(block_sums_[i]), element_);
      const Id scale = decodings_.empty() ? -1 : scales.decode(decodings_[i]);
      if (level == 0) {
        writer_.assign(sums_[i], scale < 0 ? block : writer_.apply(Prim::Mul, {block, scale}));
      } else if (scale < 0) {
        writer_.accumulate(sums_[i], Prim::Add, block);
      } else {
        writer_.assign(sums_[i], writer_.apply(Prim::MulAdd, {block, scale, writer_.read(sums_[i])}));
      }
    }
  }

  void fetch_scales() {
    constexpr int64_t kBytesAhead = 1024;
    if (decodings_.empty()) return;
    for (const schedule::Decoding::Step& step : decodings_[0].steps) {
      if (step.at.buffer < 0) continue;
      const int64_t bytes = info(writer_.routine().buffers[step.at.buffer].element).bytes;
      for (int64_t first = 0; first < bytes * writer_.lanes(); first += kCacheLine)
        writer_.prefetch(step.at.buffer, step.at.offset + (kBytesAhead + first) / bytes);
    }
  }

  void fetch_ahead(const Tile::Stream& stream) {
    const Polynomial next = writer_.name(writer_.read(stream.next));
    const int64_t line = kCacheLine / info(writer_.routine().buffers[stream.buffer].element).bytes;
    for (int panel = 0; panel < stream.panels; ++panel) {
      for (int64_t offset = 0; offset < stream.step; offset += line)
        writer_.prefetch(stream.buffer, next + panel * stream.panel_stride + offset);
    }
    writer_.assign(stream.next, writer_.first_lane(next + stream.step));
  }

  void write_turn(int variable, Decoder decoder) {
    struct Step {
      Bindings shifted;
      size_t sum;
    };
    // Each left element is then done with as soon as it is loaded.
    std::multimap<int64_t, Step> ordered;
    for (int turn = 0; turn < tile_.unroll; ++turn) {
      const Bindings shifted{{{variable, Polynomial::variable(variable) + turn}}};
      for (size_t i = 0; i < sums_.size(); ++i)
        ordered.emplace(tile_.slides ? shifted.apply(factors_[i].first.offset).constant_term() : 0,
                        Step{shifted, i});
    }
    for (const auto& [shifted, i] : std::views::values(ordered)) {
      const Id right = decodings_.empty() ? decoder.load(shifted.apply(factors_[i].second))
                                          : decoder.decode(shifted.apply(decodings_[i]));
      const Id left = writer_.cast(decoder.load(shifted.apply(factors_[i].first)), element_);
      writer_.assign(sums_[i], writer_.apply(Prim::MulAdd,
                                             {left, writer_.cast(right, element_), writer_.read(sums_[i])}));
    }
  }

  Writer& writer_;
  const Tile& tile_;
  const Element element_;
  std::vector<schedule::Decoding> decodings_;
  std::map<Polynomial, Polynomial> bases_;
  std::vector<std::pair<Operand, Operand>> factors_;
  std::vector<Id> sums_;
  std::vector<Id> block_sums_;
};

}  // namespace

Bindings Bindings::with(int variable, Polynomial value) const {
  Bindings more = *this;
  more.values.emplace_back(variable, std::move(value));
  return more;
}

Polynomial Bindings::apply(Polynomial polynomial) const {
  for (const auto& [variable, value] : values) polynomial = polynomial.with(variable, value);
  return polynomial;
}

schedule::Decoding Bindings::apply(schedule::Decoding decoding) const {
  for (schedule::Decoding::Step& step : decoding.steps) step.at = apply(step.at);
  return decoding;
}

Bindings take_digits(Writer& writer, Polynomial& number, std::span<const schedule::Dimension> dimensions,
                     Bindings bindings) {
  for (const schedule::Dimension& dimension : std::views::reverse(dimensions))
    bindings.values.emplace_back(dimension.variable, writer.take(number, dimension.extent));
  return bindings;
}

std::vector<Id> write_tile(Writer& writer, const Tile& tile) { return TileWriter(writer, tile).run(); }

void EvenTiles::write(Writer& writer, const Polynomial& number,
                      const std::function<void(const Polynomial&, int)>& fill) const {
  if (tall == 0) return fill(number * low, low);
  writer.when_less(number, tall, [&] { fill(number * (low + 1), low + 1); });
  writer.when_less(tall - 1, number, [&] { fill(number * low + tall, low); });
}

void write_epilogue(Elements& elements, const schedule::Epilogue& epilogue, const Bindings& bindings,
                    Id sum) {
  Index index;
  for (const Polynomial& place : epilogue.index) index.push_back(bindings.apply(place));
  elements.give_sum(sum);
  elements.writer.store(epilogue.store.buffer, bindings.apply(epilogue.store.offset),
                        elements.compute(*epilogue.stage, index));
  elements.forget();
}

}  // namespace rushlight::loops
