#pragma once

#include "quantizing/plan.h"

namespace rushlight::quantizing {

/// By a node and the number of one of its inputs.
using RoundedInputs = std::map<std::pair<const ir::Node*, size_t>, Steps>;

/// A tensor between convolutions is stored in 8 bits only if nothing reads its floats. This gives the
/// residual sums and the pools that must read it rounded for that, with the convolutions' own steps.
RoundedInputs find_other_readers(const ir::Module& module, const std::vector<Choice>& choices);

}  // namespace rushlight::quantizing
