#pragma once

#include "loops/program.h"

namespace rushlight::loops {

/// Turns a GPU's program as it is written, with a Launch for each step and all scalars on the host, into one
/// with few launches, whose host waits only for what steers it. A check at one of `asserted_sites` never
/// makes it wait.
void merge_launches(Program& program, const std::set<int>& asserted_sites);

}  // namespace rushlight::loops
