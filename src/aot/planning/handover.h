#pragma once

#include "aot/planning/calls.h"
#include "aot/planning/phases.h"

namespace rushlight::aot {

/// What a lowering that returns hands back.
struct Handed {
  std::vector<Made> results;
  Nesting nesting;
  /// The phase that it leads to, which may be new, and that phase's form.
  int phase = 0;
  Pieces state;
  /// By place in that.
  std::vector<std::pair<int, Made>> stores;
  /// The number of the phase, if it is another.
  std::optional<Made> next_phase;
};

/// Ends the program with its outputs. Throws primitives::Unsupported, or Phases::StartAgain.
Handed hand_over(lowering::Tracer& tracer, const std::vector<lowering::Input>& inputs,
                 const lowering::Operand& result, const Calls& calls, Phases& phases, int phase);

}  // namespace rushlight::aot
