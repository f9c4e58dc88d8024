#pragma once

#include "autodiff/rules.h"

// The derivatives of the procedures. Each is made of procedures again, so there is one of every order.

namespace rushlight::autodiff {

/// `operands` and `result` are the values to work with. A tangent that is zero is given as zeros.
Node* push_procedure(Builder& b, Prim prim, const Nodes& operands, Node* result, const Nodes& tangents);
/// The cotangent of operand `i`.
Node* pull_procedure(Builder& b, Prim prim, const Nodes& operands, Node* result, size_t i, Node* cotangent);

}  // namespace rushlight::autodiff
