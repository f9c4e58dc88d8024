#pragma once

#include "freezing/snapshot.h"

namespace rushlight::freezing {

/// Folds a batch norm with constant statistics into the weights of the convolution or linear layer before it.
/// Where the program does not check a layer's rank, the layer keeps its own weights for other ranks. Without
/// `may_duplicate` it is left alone.
void fold_batch_norm(Snapshot& snapshot, bool may_duplicate);

}  // namespace rushlight::freezing
