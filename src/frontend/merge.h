#pragma once

#include "frontend/emit.h"

namespace rushlight::frontend {

/// Continues where the label's edges meet, with the present path among them, and gives their merged
/// value. With no edges, no path goes on. `target` is the If that they leave, or else null.
Val land(Context& cx, Label& label, ir::Node* target = nullptr);

}  // namespace rushlight::frontend
