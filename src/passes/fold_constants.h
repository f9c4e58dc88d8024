#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Works out what constants, types and branches already taken decide. An `if` that is decided becomes a
/// block. Says whether anything changed.
bool fold_constants(ir::Module& module);

}  // namespace rushlight::passes
