#pragma once

#include "schedule/lanes.h"

namespace rushlight::schedule {

/// Empty unless the contraction slides a 3x3 window over float32 channels, and the transforms pay.
std::optional<Winograd> plan_winograd(Values& values, Packs& packs, const Contraction& contraction,
                                      const LaneChoice& choice);

}  // namespace rushlight::schedule
