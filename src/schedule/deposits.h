#pragma once

#include "schedule/indices.h"

namespace rushlight::schedule {

/// Whether some index of a Deposit comes out of a tensor.
bool goes_by_data(const Node& deposit);

/// Whether vectors along the last dimension of its value never hit one element twice, and are not mostly
/// idle. It is then a statement of a nest, and else a step that goes element by element.
bool is_done_in_rows(const Node& deposit);

}  // namespace rushlight::schedule
