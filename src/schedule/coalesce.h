#pragma once

#include <vector>

#include "schedule/stages.h"

namespace rushlight::schedule {

/// For each node id, the id of the node whose buffer it shares. An update shares with its base, a
/// parameter with the values that it takes, and an output with its value, wherever the two are never
/// needed at once. A buffer that holds an output is named after it.
std::vector<int> coalesce_buffers(const primitives::Program& program, const Stages& stages);

}  // namespace rushlight::schedule
