#pragma once

#include <utility>

#include "schedule/contraction.h"

namespace rushlight::schedule {

/// Has the operands of products copied into panels: a frozen weight by the caller, once; an input that a loop
/// multiplies by before all other steps; what all blocks of a sweep share before that; and any other just
/// before its product.
class Packs {
 public:
  /// It adds to `steps`, and to the schedule's frozen packs and words.
  Packs(Values& values, Schedule& schedule, std::vector<Step>& steps)
      : values_(values), schedule_(schedule), steps_(steps) {}

  /// Whether the caller would pack it, for these loops.
  bool is_frozen(const Contraction::Side& side, const Dimensions& loops) const;
  /// Whether one pack would serve all turns of a loop around `user`.
  bool is_hoisted(const Contraction::Side& side, const Dimensions& loops, const Node& user) const;

  /// The columns in a panel of this side, where tiles would like `wanted`.
  int panel_of(const Contraction& contraction, size_t side, const Dimension& columns, int wanted) const;

  /// Where the side's elements are once packed, in the variables of a panel and a lane.
  Operand pack(const Contraction::Side& side, const Dimensions& outer, const Dimension& columns,
               const Dimensions& terms, int panel, const Node& user,
               const std::vector<kernel::Packing::Axis>& inner = {});
  /// The same for all that the side reads along the columns. With `inner` axes, each place holds a word of
  /// those elements.
  void pack_all(Contraction::Side& side, const Dimensions& outer, const Dimension& columns,
                const Dimensions& terms, int panel, const Node& user,
                const std::vector<kernel::Packing::Axis>& inner = {});
  const std::vector<Pack>& first_packs() const { return first_packs_; }
  /// Those that must come before the sweep whose body has just been planned.
  std::vector<Pack> take_sweep_packs() { return std::exchange(sweep_packs_, {}); }

 private:
  int frozen_buffer(const Contraction::Side& side, const Pack& pack,
                    const std::vector<kernel::Packing::Axis>& inner);
  /// The same places, all even, in an input of 16 bits that is read as words.
  Operand in_pairs(const Operand& input);

  Values& values_;
  Schedule& schedule_;
  std::vector<Step>& steps_;
  std::map<std::pair<int, kernel::Packing>, int> frozen_buffers_;
  std::map<int, int> paired_buffers_;
  std::vector<Pack> first_packs_;
  std::vector<Pack> sweep_packs_;
};

}  // namespace rushlight::schedule
