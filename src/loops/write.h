#pragma once

#include "loops/program.h"
#include "schedule/schedule.h"

namespace rushlight::loops {

/// Writes a schedule out as loops, with its equal steps shared.
Program write(const schedule::Schedule& schedule);

}  // namespace rushlight::loops
