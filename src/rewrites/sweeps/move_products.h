#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// A graph has many more edges than nodes. So a linear layer on rows that are gathered from the nodes is
/// applied before the gather, and one whose rows are summed into the nodes is applied after the sum. Of a
/// layer whose columns are mostly unused, only the others are computed.
void move_products_to_nodes(Program& program);

}  // namespace rushlight::primitives
