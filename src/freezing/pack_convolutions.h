#pragma once

#include "freezing/snapshot.h"

namespace rushlight::freezing {

/// Replaces each conv2d of constant weights with `rushlight::conv2d`, which packs them at first use, and
/// lets activations stay channels-last wherever the program cannot tell.
void pack_convolutions(Snapshot& snapshot);

}  // namespace rushlight::freezing
