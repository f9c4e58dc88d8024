#pragma once

#include "primitives/builder.h"
#include "rewrites/components/edits.h"

namespace rushlight::primitives::components {

/// Writes one node for all the sizes that the guards make equal, and a constant where they fix one. With
/// `guesses` it also takes the width of a long and narrow input, such as a list of points, for a constant. It
/// gives the arguments that then need a guard.
Nodes settle_sizes(Builder& b, Edits& edits, bool guesses);

}  // namespace rushlight::primitives::components
