#pragma once

#include "schedule/values.h"

namespace rushlight::schedule {

/// Whether an Attend has so few rows for its keys that packing those would cost more than it saves.
bool has_few_rows(const Node& attend);
/// The 16-bit value that a factor of such an Attend only views and widens, or null.
const Node* narrow_source_of(const Node& factor);

SplitAttention plan_split_attention(Values& values, const Node& attend);

}  // namespace rushlight::schedule
