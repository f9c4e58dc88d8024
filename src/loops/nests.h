#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

void write_loops(Writer& writer, const schedule::Loops& loops, const std::function<void()>& fill);

void write_step(Elements& elements, const schedule::Nest& nest);
void write_step(Elements& elements, const schedule::Scatter& scatter);

}  // namespace rushlight::loops
