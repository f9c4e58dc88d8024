#pragma once

#include "freezing/snapshot.h"

namespace rushlight::freezing {

/// Folds a batch norm with constant statistics into the weights of the convolution or linear layer before it.
void fold_batch_norm(Snapshot& snapshot);

}  // namespace rushlight::freezing
