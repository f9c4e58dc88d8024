#pragma once

#include "primitives/program.h"

namespace rushlight::primitives::sweeps {

/// Reorders a sweep's body so that pointwise work, sums and deposits over one shape that share values stand
/// together. The schedule fuses only neighbours.
void cluster(Body& body);

}  // namespace rushlight::primitives::sweeps
