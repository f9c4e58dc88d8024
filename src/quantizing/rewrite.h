#pragma once

#include "quantizing/plan.h"

namespace rushlight::quantizing {

/// Has the program read each encoded weight from new slots, and round the activations that meet integer
/// codes. The old slots are left with no loads but dead ones.
void rewrite(freezing::Snapshot& snapshot, const std::vector<Choice>& choices);

}  // namespace rushlight::quantizing
