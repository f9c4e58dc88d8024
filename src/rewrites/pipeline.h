#pragma once

#include <set>

#include "primitives/program.h"
#include "rewrites/components/circumstances.h"

namespace rushlight::primitives {

/// Runs every pass over a finished program that has no dead code. It gives the words of the inputs whose
/// memory must now be as `memory_of` gave it.
std::set<int> optimize(Program& program, const Circumstances& circumstances);

}  // namespace rushlight::primitives
