#pragma once

#include "schedule/schedule.h"

namespace rushlight::schedule {

/// Decides how to compute a verified program, which must outlive the schedule.
Schedule plan(const primitives::Program& program, const Machine& machine);

}  // namespace rushlight::schedule
