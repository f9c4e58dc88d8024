#pragma once

#include "autodiff/slim.h"

namespace rushlight::autodiff {

/// The axis of `node` whose element k reads only element k along an axis of operand `i`. It is -1 if the node
/// mixes those, as a sum over a batch does.
int axis_after(Builder& b, const Node& node, size_t i, int axis);

}  // namespace rushlight::autodiff
