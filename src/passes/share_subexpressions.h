#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Replaces a node with an equal one above it, where their effects allow. Says whether anything changed.
bool share_subexpressions(ir::Module& module);

}  // namespace rushlight::passes
