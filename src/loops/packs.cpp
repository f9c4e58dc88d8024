#include "loops/products.h"
#include "loops/tiles.h"

namespace rushlight::loops {
namespace {

using schedule::variables::kLane;
using schedule::variables::kPanel;

/// Elements that lie apart are loaded one by one, into a vector no longer than this.
constexpr int kMostStridedLanes = 8;

void write_terms(Writer& writer, std::span<const schedule::Dimension> terms,
                 const std::function<void()>& fill) {
  if (terms.empty()) return fill();
  writer.loop(terms[0].variable, {0, terms[0].extent}, 1, 1,
              [&] { write_terms(writer, terms.subspan(1), fill); });
}

}  // namespace

void write_step(Elements& elements, const schedule::Pack& pack) {
  Writer& writer = elements.writer;
  const Polynomial& columns = pack.columns.extent;
  const Polynomial panels = writer.divide_up(columns, pack.panel);
  const Polynomial cost = schedule::count_of(pack.terms).exact * pack.panel * schedule::Pack::kCost;
  const bool is_whole = columns.constant().value_or(1) % pack.panel == 0;
  const int lanes =
      pack.from.offset.coefficient(kLane) == 1 ? pack.panel : std::min(pack.panel, kMostStridedLanes);
  const Id zero = writer.constant(writer.routine().buffers[pack.to.buffer].element, 0);
  writer.share_out(schedule::count_of(pack.outer).exact * panels,
                   pack.is_threaded ? std::optional(cost) : std::nullopt, [&](Polynomial item) {
                     const Polynomial panel = writer.take(item, panels);
                     const Bindings place = take_digits(writer, item, pack.outer).with(kPanel, panel);
                     const Operand from = place.apply(pack.from);
                     const Operand to = place.apply(pack.to);
                     const Polynomial width =
                         is_whole ? pack.panel : writer.minimum(columns - panel * pack.panel, pack.panel);
                     writer.when_less(width, pack.panel, [&] {
                       writer.loop(kLane, {0, pack.panel}, pack.panel, pack.panel, [&] {
                         write_terms(writer, pack.terms, [&] { writer.store(to.buffer, to.offset, zero); });
                       });
                     });
                     writer.loop(kLane, {0, width}, lanes, lanes, [&] {
                       write_terms(writer, pack.terms, [&] {
                         writer.store(to.buffer, to.offset, writer.load(from.buffer, from.offset));
                       });
                     });
                   });
}

}  // namespace rushlight::loops
