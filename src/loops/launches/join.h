#pragma once

#include "loops/launches/editing.h"

namespace rushlight::loops {

/// Makes one Launch of each run of those that have one block, of the GPU's scalars between them, and of the
/// branches and loops around them. The former launches become its Steps. A larger Launch takes in the scalars
/// before it, which each thread then computes for itself.
///
/// Values and variables may now be used outside the Launch that has them, and a Return there may be any
/// failure.
void join_launches(Program& program, const std::set<int>& asserted_sites);

}  // namespace rushlight::loops
