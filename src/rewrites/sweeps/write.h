#pragma once

#include "rewrites/sweeps/passes.h"

namespace rushlight::primitives::sweeps {

/// Makes a Sweep of each pass that pays, and has the stretch use their results.
void write_passes(Stretch& stretch, const Roles& roles, const std::vector<Pass>& passes);

}  // namespace rushlight::primitives::sweeps
