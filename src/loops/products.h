#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

void write_step(Elements& elements, const schedule::Pack& pack);
void write_step(Elements& elements, const schedule::Product& product);

}  // namespace rushlight::loops
