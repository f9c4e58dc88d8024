#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

/// Writes the tasks of a sweep and the loop over their blocks, in which `write_body` writes its steps.
void write_sweep(Elements& elements, const schedule::Sweep& sweep, const std::function<void()>& write_body);

void write_step(Elements& elements, const schedule::Bucket& bucket);

}  // namespace rushlight::loops
