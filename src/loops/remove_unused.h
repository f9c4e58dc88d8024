#pragma once

#include "loops/program.h"

namespace rushlight::loops {

/// Takes values that nothing uses out of their bodies, and leaves buffers that nothing touches nowhere.
void remove_unused(Routine& routine);

}  // namespace rushlight::loops
