#pragma once

#include "ir/module.h"

namespace rushlight::frontend {

/// Makes what evaluation left into a module that verifies.
///
/// Evaluation uses a value wherever it is sure to have been computed, even outside its region or its
/// function, and leaves constants in no region at all. This passes each value out through the nodes
/// around it, or in as a parameter, and turns the block of each submodule call into a function.
void finish(ir::Module& module);

}  // namespace rushlight::frontend
