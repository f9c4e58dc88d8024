#include "schedule/packs.h"

#include <bit>
#include <ranges>

#include "primitives/sweep.h"

namespace rushlight::schedule {
namespace {

using Side = Contraction::Side;

/// The offset of its first element, and the extent and the stride of each loop that it moves with.
std::vector<Polynomial> description_of(const Side& side, const Dimensions& loops) {
  std::vector<Polynomial> parts = {side.at.offset};
  for (const Dimension& loop : loops) {
    if (!side.has(loop)) continue;
    parts[0] = parts[0].without(loop.variable);
    parts.insert(parts.end(), {loop.extent, side.stride(loop)});
  }
  return parts;
}

Dimensions all_loops(const Pack& pack) {
  Dimensions loops = pack.outer;
  loops.push_back(pack.columns);
  loops.insert(loops.end(), pack.terms.begin(), pack.terms.end());
  return loops;
}

}  // namespace

bool Packs::is_frozen(const Side& side, const Dimensions& loops) const {
  const auto* input = side.source->find<primitives::payload::Input>();
  return input != nullptr && input->frozen &&
         std::ranges::all_of(description_of(side, loops),
                             [](const Polynomial& part) { return part.constant().has_value(); });
}

bool Packs::is_hoisted(const Side& side, const Dimensions& loops, const Node& user) const {
  return (is_swept(user) ? !is_swept(*side.source)
                         : side.source->prim == Prim::Input && values_.stages.loop_depth(user) > 0) &&
         std::ranges::all_of(description_of(side, loops),
                             [&](const Polynomial& part) { return values_.is_invariant(part); });
}

int Packs::panel_of(const Contraction& contraction, size_t side, const Dimension& columns, int wanted) const {
  // Narrow weights are for decoding, which reads them as one stream only if the widest tile is one panel.
  const bool is_narrow = contraction.words != nullptr || !contraction.sides[side].decoding.steps.empty();
  const int shared =
      values_.machine.shared_panel_bytes / info(contraction.node.element).bytes * (is_narrow ? 4 : 1);
  if (shared == 0 || !is_frozen(contraction.sides[side], contraction.loops())) return wanted;
  return static_cast<int>(std::min<uint64_t>(shared, std::bit_ceil<uint64_t>(columns.hint)));
}

int Packs::frozen_buffer(const Side& side, const Pack& pack,
                         const std::vector<kernel::Packing::Axis>& inner) {
  const auto axes_of = [&](const Dimensions& loops) {
    std::vector<kernel::Packing::Axis> axes;
    for (const Dimension& loop : loops) axes.push_back({loop.hint, values_.hint(side.stride(loop))});
    return axes;
  };
  const Element element = side.source->element;
  const kernel::Packing packing = {info(element).bytes,
                                   values_.hint(side.at.offset),
                                   axes_of(pack.outer),
                                   axes_of({pack.columns})[0],
                                   axes_of(pack.terms),
                                   pack.panel,
                                   inner};
  const int input_word = side.source->as<primitives::payload::Input>().word;
  const auto [place, is_new] = frozen_buffers_.try_emplace({input_word, packing});
  if (!is_new) return place->second;
  const int word = schedule_.word_count++;
  schedule_.frozen_packs.push_back({input_word, packing, word});
  return place->second = values_.memory.add({.element = inner.empty() ? element : Element::Int32,
                                             .place = Buffer::Place::Argument,
                                             .word = word});
}

Operand Packs::in_pairs(const Operand& input) {
  const auto [place, is_new] = paired_buffers_.try_emplace(input.buffer);
  if (is_new) {
    place->second = values_.memory.add({.element = Element::Int32,
                                        .place = Buffer::Place::Argument,
                                        .word = schedule_.buffers[input.buffer].word});
  }
  Polynomial offset;
  for (const auto& [monomial, factor] : input.offset.terms()) {
    Polynomial term = factor / 2;
    for (const int variable : monomial) term = term * Polynomial::variable(variable);
    offset = offset + term;
  }
  return {place->second, offset};
}

Operand Packs::pack(const Side& side, const Dimensions& outer, const Dimension& columns,
                    const Dimensions& terms, int panel, const Node& user,
                    const std::vector<kernel::Packing::Axis>& inner) {
  Pack pack{.from = in_panels(side.at, columns, panel), .columns = columns, .panel = panel};
  const auto has = [&](const Dimension& loop) { return side.has(loop); };
  std::ranges::copy_if(outer, std::back_inserter(pack.outer), has);
  std::ranges::copy_if(terms, std::back_inserter(pack.terms), has);

  Polynomial count = panel;
  pack.to.offset = Polynomial::variable(variables::kLane);
  const auto add_loops = [&](const Dimensions& loops) {
    for (const Dimension& loop : std::views::reverse(loops)) {
      pack.to.offset = pack.to.offset + count * Polynomial::variable(loop.variable);
      count = count * loop.bound;
    }
  };
  add_loops(pack.terms);
  const Polynomial panel_size = count;
  pack.to.offset = pack.to.offset + panel_size * Polynomial::variable(variables::kPanel);
  // A polynomial cannot round up, so a width that varies gets a panel to spare.
  count = columns.bound.constant() ? panel_size * divide_up(columns.hint, panel)
                                   : count_bound(pack.terms) * (columns.bound + panel);
  add_loops(pack.outer);

  const Dimensions loops = all_loops(pack);
  if (is_frozen(side, loops)) return {frozen_buffer(side, pack, inner), pack.to.offset};
  if (!inner.empty()) pack.from = in_pairs(pack.from);
  const bool hoists = is_hoisted(side, loops, user);
  std::vector<Pack>& hoisted = is_swept(user) ? sweep_packs_ : first_packs_;
  for (const Pack& earlier : std::span(hoisted).first(hoists ? hoisted.size() : 0)) {
    if (earlier.from.buffer == pack.from.buffer && earlier.from.offset == pack.from.offset &&
        earlier.to.offset == pack.to.offset &&
        std::ranges::equal(all_loops(earlier), loops, {}, &Dimension::extent, &Dimension::extent)) {
      values_.memory.touch(earlier.to.buffer);
      return earlier.to;
    }
  }
  pack.to.buffer =
      values_.memory.add_temporary(schedule_.buffers[pack.from.buffer].element, count, values_.hint(count));
  pack.is_threaded = values_.may_thread(count * Pack::kCost);
  if (hoists && is_swept(user)) {
    values_.memory.share(pack.to.buffer);
  } else if (hoists) {
    values_.memory.touch_from_start(pack.to.buffer);
  }
  if (hoists) return hoisted.emplace_back(pack).to;
  values_.memory.touch(pack.to.buffer);
  steps_.push_back({pack});
  return pack.to;
}

void Packs::pack_all(Side& side, const Dimensions& outer, const Dimension& columns, const Dimensions& terms,
                     int panel, const Node& user, const std::vector<kernel::Packing::Axis>& inner) {
  const Operand largest = std::exchange(side.at, pack(side, outer, columns, terms, panel, user, inner));
  for (Decoding::Step& step : side.decoding.steps) {
    if (inner.empty() && step.at.buffer == largest.buffer && step.at.offset == largest.offset) {
      step.at = side.at;
    } else if (step.at.buffer >= 0 && step.at.offset.mentions(columns.variable)) {
      step.at = pack({step.at, step.node}, outer, columns, terms, panel, user);
    }
  }
}

}  // namespace rushlight::schedule
