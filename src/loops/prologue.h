#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

/// Reads the arguments, tests the guards, and gives every buffer its memory.
void write_prologue(Elements& elements);

}  // namespace rushlight::loops
