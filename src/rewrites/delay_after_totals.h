#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// Moves what needs the total of a whole tensor after all that does not, so that neighbouring totals can
/// share one pass over memory. Nothing moves past control or an effect.
void delay_after_totals(Program& program);

}  // namespace rushlight::primitives
