#pragma once

#include "rewrites/components/algebra.h"

namespace rushlight::primitives::components {

/// Computes sums of one shape with few multiply-adds. It gives a node for each.
Nodes factor(Algebra& algebra, std::vector<Sum> sums, Element element);

}  // namespace rushlight::primitives::components
