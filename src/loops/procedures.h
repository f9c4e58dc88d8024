#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

void write_step(Elements& elements, const schedule::Procedure& procedure);

}  // namespace rushlight::loops
