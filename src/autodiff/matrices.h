#pragma once

#include "autodiff/laplacian.h"

// Whole matrices of derivatives. `batch` is the first number of those that are not in use.

namespace rushlight::autodiff {

/// For each input, in the output's shape and then the input's. Null where it does not depend on it.
Nodes jacobian(Builder& b, Node* output, const Nodes& inputs, bool keeps_graph, int batch);

/// Of an output with one element, in the input's shape twice over, and with summaries. Null where it does not
/// depend on it.
Node* hessian(Builder& b, Node* output, Node* input, bool keeps_graph, int batch);

/// The Hessian of an objective, in any shape, but that a use of only its diagonal or its trace computes no
/// more.
Node* with_summaries(Builder& b, Node* hessian, const Objective& objective, bool keeps_graph, int batch);

/// For each coordinate of a row, the derivative of `output` as that changes in all rows. Null for zeros.
Node* columns_of(Builder& b, Node* output, Node* input, const SecondOrder& options);

/// A part that has been worked out in another way, which autograd takes to depend on all that the whole does.
Node* in_place_of(Builder& b, Node* part, Node* whole);

/// The objective that is an output with one element.
Objective objective_of(Builder& b, Node* output, Node* input);

}  // namespace rushlight::autodiff
