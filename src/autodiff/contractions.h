#pragma once

#include "autodiff/rules.h"

namespace rushlight::autodiff {

/// The cotangent of operand `i` of a Contract. `other` is the value of its other operand.
Node* pull_contraction(Builder& b, const Node& node, size_t i, Node* cotangent, Node* other);

}  // namespace rushlight::autodiff
