#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Calls of functions that are written in Python.

/// `function` is a Python function or a Closure. Its body is evaluated in line, unless it recurses.
Val call_function(Context& cx, const Val& function, const Arguments& arguments);
/// The same, even for a function that is opaque.
Val call_transparently(Context& cx, const Val& function, const Arguments& arguments);
/// The same, with no regard to recursion.
Val inline_function(Context& cx, const Val& function, const Arguments& arguments);
/// Evaluates a frame's body, and gives what it returns if a path goes on.
Val run_frame(Context& cx, Frame& frame);

}  // namespace rushlight::frontend
