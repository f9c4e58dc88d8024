#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// A sort that is not stable must leave equal keys just where eager's algorithm does, which is slow. Sampling
/// sorts a whole vocabulary, but only to pick a few places or to put a mask back in the old order. A long
/// sort with only such uses becomes a stable one, and eager's runs only in a call in which a tie would show.
void ignore_ties(Program& program);

}  // namespace rushlight::primitives
