#pragma once

#include "schedule/values.h"

namespace rushlight::schedule {

/// Threads share out the batch. One row or matrix is never split, so a result does not depend on their
/// number.
Procedure plan_procedure(Values& values, const Node& node);

}  // namespace rushlight::schedule
