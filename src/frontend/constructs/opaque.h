#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Compiles a call of a Python function as one opaque node. Null unless _api/opaque.py says that it is one.
Val call_opaque(Context& cx, const Val& function, const Arguments& arguments);

/// Whether the call of a module is to be an opaque node.
bool is_opaque_module(Context& cx, const Val& module);

}  // namespace rushlight::frontend
