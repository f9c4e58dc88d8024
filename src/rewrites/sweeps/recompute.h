#pragma once

#include "rewrites/sweeps/passes.h"

namespace rushlight::primitives::sweeps {

/// A pass needs rows that an earlier one had at hand, as a backward pass needs the forward one's. It can
/// compute them again, or have them stored. This finds the cheapest mixture, as a minimum cut, from the last
/// pass to the first. It fills in what each computes, and adds to the results of those that must store
/// something.
void choose_what_to_store(const Roles& roles, std::vector<Pass>& passes);

}  // namespace rushlight::primitives::sweeps
