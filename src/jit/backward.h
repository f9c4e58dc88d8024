#pragma once

#include "jit/variants.h"

namespace rushlight::runtime::jit {

/// Gives the recorded outputs of a run their place in autograd's graph. Going backwards runs a second kernel,
/// or the interpreter while that is being compiled, and whenever the gradients must have a graph themselves.
void record_history(Tier::State& tier, const Head& head, Variant& variant, const Frame& frame,
                    const Found& found, std::span<const Value> made);

}  // namespace rushlight::runtime::jit
