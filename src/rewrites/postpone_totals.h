#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// Moves each total of the sums of rows, such as an energy or a loss, down to where it is first needed. Where
/// it stood, it would cut the work on those rows into two launches.
void postpone_totals(Program& program);

}  // namespace rushlight::primitives
