#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Dissolves needless blocks and loops, drops code that is never reached, and bypasses outputs and loop
/// parameters that are the same on every edge. Says whether anything changed.
bool simplify_control(ir::Module& module);

}  // namespace rushlight::passes
