#pragma once

#include "rewrites/sweeps/passes.h"

namespace rushlight::primitives::sweeps {

/// Says of each pass whether it pays, and sizes its blocks and its tasks. None of that depends on the machine
/// or on its threads, so nor does the order of any sum.
void size_blocks(const Roles& roles, std::vector<Pass>& passes);

}  // namespace rushlight::primitives::sweeps
