#include "loops/tiles.h"

#include <ranges>

namespace rushlight::loops {
namespace {

constexpr int64_t kCacheLine = 64;

class TileWriter {
 public:
  TileWriter(Writer& writer, const Tile& tile) : writer_(writer), tile_(tile) {
    const Element element = writer.routine().buffers[tile.factors[0].first.buffer].element;
    for (const auto& [left, right] : tile.factors) {
      factors_.emplace_back(with_named_base(left), with_named_base(right));
      sums_.push_back(writer.declare(writer.constant(element, 0), std::max(writer.lanes(), tile.term_lanes)));
    }
  }

  std::vector<Id> run() {
    descend(0);
    return sums_;
  }

 private:
  /// What does not move in the loops is worked out before them, once for all that lie a constant apart.
  Operand with_named_base(const Operand& operand) {
    Polynomial base = operand.offset.without(schedule::variables::kLane);
    for (const Tile::Term& term : tile_.terms) base = base.without(term.variable);
    base = base - base.constant_term();
    const auto [place, is_new] = bases_.try_emplace(base);
    if (is_new) place->second = writer_.name(writer_.first_lane(base));
    return {operand.buffer, operand.offset - base + place->second};
  }

  void descend(size_t level) {
    const Tile::Term& term = tile_.terms[level];
    if (level + 1 < tile_.terms.size())
      return writer_.loop(term.variable, term.range, 1, 1, [&] { descend(level + 1); });
    writer_.loop(term.variable, term.range, tile_.term_lanes, tile_.term_lanes * tile_.unroll, [&] {
      if (tile_.stream) fetch_ahead(*tile_.stream);
      write_turn(term.variable);
    });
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

  void write_turn(int variable) {
    struct Step {
      Operand left;
      Operand right;
      Id sum;
    };
    std::vector<Step> steps;
    for (int turn = 0; turn < tile_.unroll; ++turn) {
      const Bindings shifted{{{variable, Polynomial::variable(variable) + turn}}};
      for (size_t i = 0; i < sums_.size(); ++i)
        steps.push_back({shifted.apply(factors_[i].first), shifted.apply(factors_[i].second), sums_[i]});
    }
    // Each left element is then done with as soon as it is loaded.
    std::multimap<int64_t, const Step*> ordered;
    for (const Step& step : steps)
      ordered.emplace(tile_.slides ? step.left.offset.constant_term() : 0, &step);
    std::map<std::pair<int, Polynomial>, Id> loaded;
    const auto load = [&](const Operand& operand) {
      const auto [place, is_new] = loaded.try_emplace({operand.buffer, operand.offset});
      if (is_new) place->second = writer_.load(operand.buffer, operand.offset);
      return place->second;
    };
    for (const Step* step : std::views::values(ordered)) {
      const Id right = load(step->right);
      writer_.assign(step->sum,
                     writer_.apply(Prim::MulAdd, {load(step->left), right, writer_.read(step->sum)}));
    }
  }

  Writer& writer_;
  const Tile& tile_;
  std::map<Polynomial, Polynomial> bases_;
  std::vector<std::pair<Operand, Operand>> factors_;
  std::vector<Id> sums_;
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
