#pragma once

#include "lowering/rules/rule.h"

// What the operators that are built on matrix products share.

namespace rushlight::lowering {

/// `torch.matmul`
Node* multiply(Tracer& tracer, Node* x, Node* y);
/// The product of two tensors whose dimensions have these labels, summed over those that `result` lacks. No
/// dimensions are merged. Defined in einsum.cpp.
Node* contract_by_labels(Tracer& tracer, const Nodes& factors, const std::vector<std::string>& labels,
                         const std::string& result);
/// `product` plus the argument `name`, stretched to fit it.
Node* plus(const Call& call, Node* product, std::string_view name);

/// `beta` times the argument `input`, plus `alpha` times `product`.
Node* scaled_sum(const Call& call, Node* product);

inline Shape without_last(const Shape& shape, int count) { return {shape.begin(), shape.end() - count}; }

}  // namespace rushlight::lowering
