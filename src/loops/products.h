#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

// Each is in the file of its name.
void write_step(Elements& elements, const schedule::Pack& pack);
void write_step(Elements& elements, const schedule::Product& product);
void write_step(Elements& elements, const schedule::Winograd& winograd);
void write_step(Elements& elements, const schedule::Attention& attention);
void write_step(Elements& elements, const schedule::SplitAttention& attention);

}  // namespace rushlight::loops
