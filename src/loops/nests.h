#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

/// `before_last` writes what stands just before the innermost loop.
void write_loops(Writer& writer, const schedule::Loops& loops, const std::function<void()>& fill,
                 const std::function<void()>& before_last = {});

void write_step(Elements& elements, const schedule::Nest& nest);
void write_step(Elements& elements, const schedule::Scatter& scatter);

}  // namespace rushlight::loops
