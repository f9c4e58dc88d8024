#pragma once

#include "fusion/elements.h"

namespace rushlight::fusion {

/// Takes the value of a Scatter into its buffer, which holds the base by now.
void emit_scatter(Elements& elements, const Node& scatter);

}  // namespace rushlight::fusion
