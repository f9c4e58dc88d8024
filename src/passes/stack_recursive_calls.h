#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Makes a loop over a list of frames of each function that calls itself, and changes nothing that it is
/// given. Says whether it found one.
///
/// Structured control cannot jump into the middle of a function. So when a call returns, its caller runs
/// again from the start, and takes the results of the calls that it has made from a list.
bool stack_recursive_calls(ir::Module& module);

}  // namespace rushlight::passes
