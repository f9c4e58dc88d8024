#pragma once

#include "schedule/packs.h"

namespace rushlight::schedule {

Attention plan_attention(Values& values, Packs& packs, const Node& attend);

}  // namespace rushlight::schedule
