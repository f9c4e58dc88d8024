#pragma once

#include "frontend/context.h"

namespace rushlight::frontend {

/// The built-ins that the evaluator implements itself, and the primitives of the prelude.
Val call_intrinsic(Context& cx, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
