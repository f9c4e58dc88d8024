#pragma once

#include "lowering/rules/rule.h"

// What the operators that are built on matrix products share.

namespace rushlight::lowering {

/// `torch.matmul`
Node* multiply(Tracer& tracer, Node* x, Node* y);
/// `product` plus the argument `name`, stretched to fit it.
Node* plus(const Call& call, Node* product, std::string_view name);

/// `beta` times the argument `input`, plus `alpha` times `product`.
Node* scaled_sum(const Call& call, Node* product);

inline Shape without_last(const Shape& shape, int count) { return {shape.begin(), shape.end() - count}; }

}  // namespace rushlight::lowering
