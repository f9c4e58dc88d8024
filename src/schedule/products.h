#pragma once

#include "schedule/lanes.h"

namespace rushlight::schedule {

/// Tiles a contraction for the registers and for each cache.
Product plan_product(Values& values, Packs& packs, const Contraction& contraction, const LaneChoice& choice);

}  // namespace rushlight::schedule
