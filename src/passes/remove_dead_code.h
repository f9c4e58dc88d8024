#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Removes the nodes, outputs, loop parameters and functions that nothing needs. A node that may raise
/// or write is needed. Says whether anything changed.
bool remove_dead_code(ir::Module& module);

}  // namespace rushlight::passes
