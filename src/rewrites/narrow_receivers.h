#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// A float32 tensor that loops and blocks pass on, and that is only ever read as float16, is passed on as
/// that. A cache of rounded keys so takes half the memory, and grows in place.
void narrow_receivers(Program& program);

}  // namespace rushlight::primitives
