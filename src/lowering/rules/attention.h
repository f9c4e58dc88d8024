#pragma once

#include "lowering/rules/rule.h"

// Softmax, and its product with values.

namespace rushlight::lowering {

/// `softmax(scores) @ values`, where a row that is wholly masked gives zeros.
Node* attend(Builder& b, Node* scores, Node* values, bool causal);

/// The axis is not empty.
Node* softmax_along(Builder& b, Node* x, int axis);
/// `weights @ values` with no weights stored, if they are a softmax of each row and that pays. Otherwise
/// null. The two have the same batch.
Node* attend_as_written(Builder& b, Node* weights, Node* values);

}  // namespace rushlight::lowering
