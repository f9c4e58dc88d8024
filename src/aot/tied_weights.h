#pragma once

#include "aot/plan.h"
#include "schedule/machine.h"

namespace rushlight::aot {

/// Where a product packs a weight that is also looked up, as a tied embedding is, has the look-ups read the
/// packed copy. The library then needs no other.
void look_up_in_packs(Plan& plan, const schedule::Machine& machine);

}  // namespace rushlight::aot
