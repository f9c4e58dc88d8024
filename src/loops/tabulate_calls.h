#pragma once

#include "loops/program.h"

namespace rushlight::loops {

/// Turns each long run of steps that only invoke a subroutine into one InvokeEach. A deeper network then has
/// a longer table, and no more code.
void tabulate_calls(Routine& kernel);

}  // namespace rushlight::loops
