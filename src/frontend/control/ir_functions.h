#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Evaluating code as the body of a function of the IR, and not in line.

/// Adds a function with an empty body, whose name is `name` unless that is taken.
ir::Function add_function(ir::Module& module, const std::string& name);

/// Evaluates `body`, which gives the staged result, as the body of `function`.
void build_function(Context& cx, const ir::Function& function, const Computation& body);
Val add_parameter(Context& cx, const ir::Function& function, const Abstract& type);

}  // namespace rushlight::frontend
