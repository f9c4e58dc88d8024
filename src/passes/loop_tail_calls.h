#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Makes a loop of each function that calls itself only to return what that gives. Says whether it found one.
bool loop_tail_calls(ir::Module& module);

}  // namespace rushlight::passes
