#pragma once

#include "autodiff/rules.h"

// Whole matrices of derivatives. `batch` is the number of one that is not in use.

namespace rushlight::autodiff {

/// For each input, in the output's shape and then the input's. Null where it does not depend on it.
Nodes jacobian(Builder& b, Node* output, const Nodes& inputs, bool keeps_graph, int batch);

/// Of an output with one element, in the input's shape twice over. Null where it does not depend on it.
///
/// It comes with summaries, so that a use of only its diagonal carries one second derivative for each
/// direction, and a use of only its trace carries their sum: the forward Laplacian.
Node* hessian(Builder& b, Node* output, Node* input, int batch);

}  // namespace rushlight::autodiff
