#pragma once

#include "schedule/values.h"

namespace rushlight::schedule {

/// One thread takes the elements in order, so the result does not depend on how many there are.
Scatter plan_scatter(Values& values, const Node& scatter);

Bucket plan_bucket(Values& values, const Node& bucket);

}  // namespace rushlight::schedule
