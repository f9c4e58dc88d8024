#pragma once

#include "loops/program.h"

namespace rushlight::loops {

/// In each Launch of one block, has all threads wait between two steps or scalars of which one writes what
/// the other touches.
void place_barriers(Program& program);

}  // namespace rushlight::loops
