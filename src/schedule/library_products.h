#pragma once

#include "schedule/values.h"

namespace rushlight::schedule {

LibraryProduct plan_library_product(Values& values, const Node& contraction);

}  // namespace rushlight::schedule
