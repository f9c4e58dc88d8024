#pragma once

#include "loops/elements.h"

// The steps of a GPU's schedule. Each is a Launch or a few, which launches/merge.h then joins.

namespace rushlight::loops {

void write_launches(Elements& elements, const schedule::Nest& nest);
void write_launches(Elements& elements, const schedule::Scatter& scatter);
void write_library_call(Elements& elements, const schedule::LibraryProduct& product);

}  // namespace rushlight::loops
