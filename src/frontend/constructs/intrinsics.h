#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// The built-ins that the evaluator implements itself, and the primitives of the prelude. To add one, give it
/// a row in the table of its family, and declare it in prelude/primitives.py.
Val call_intrinsic(Context& cx, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
