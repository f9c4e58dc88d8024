#pragma once

#include "primitives/program.h"

namespace rushlight::primitives::components {

/// Values that must be finite, in a stretch of a body that control does not leave.
struct Reliance {
  Body* body = nullptr;
  /// The node after the stretch, or null.
  const Node* end = nullptr;
  Nodes values;
};

/// By id, whether an effect needs a node's elements.
std::vector<bool> find_live(const Program& program);

/// Ends each stretch with a Check that fails if one of its values is NaN or infinite. Sums and products pass
/// those on, so it tests the smallest tensors that the values flow into, which is often one total.
void check_finite(Program& program, const std::vector<Reliance>& reliances, int site);

}  // namespace rushlight::primitives::components
