#pragma once

#include "autodiff/sweeps.h"

// Second derivatives by forward mode, with no Hessian.
//
// Only a *curved* node, such as a tanh, a product of two values that vary or a determinant, makes any. It
// adds its own second derivative along the Jacobians of its operands, times its cotangent. So one sweep
// carries sparse Jacobians forward (sparse.h), and the cotangents are those of the sweep back that gives the
// gradient. A program that asks for the gradient too gets it from the same nodes.

namespace rushlight::autodiff {

/// The sum of some outputs times constant cotangents, as a function of one variable. No custom derivative
/// lies between the two.
struct Objective {
  Seeds cotangents;
  Node* variable = nullptr;
};

struct SecondOrder {
  /// The first dimensions of the variable, which are a batch. The result has one number for each of its rows,
  /// and is null if the objective is not seen to be a sum of functions of one row each.
  int rows = 0;
  bool keeps_graph = false;
  /// The first number of the batches that are not in use.
  int batch = 0;
};

// These also give null where a rule cannot cope with sizes that the data give.

/// The sum of the second derivatives by each coordinate.
Node* laplacian(Builder& b, const Objective& objective, const SecondOrder& options);
/// The second derivative along a direction in the variable's shape.
Node* curvature(Builder& b, const Objective& objective, Node* direction, const SecondOrder& options);

}  // namespace rushlight::autodiff
