#pragma once

#include "rewrites/sweeps/roles.h"

namespace rushlight::primitives::sweeps {

/// The derivative by a value that several layers share is a sum over channels, of terms from all those
/// layers. This gives the terms of each pass a sum of their own, which is narrow and so cheap to store. It
/// finishes the stretch if it changes anything, and says whether it has.
bool split_sums(Stretch& stretch, const Roles& roles);

}  // namespace rushlight::primitives::sweeps
