#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Ending a path with an exception of the program.

/// Ends the path with an exception of the program. It does not unwind the evaluator.
void raise_value(Context& cx, const Val& exception);
[[noreturn]] void raise_error(Context& cx, PyObject* type, const std::string& message);

/// Runs a step in CPython. An exception there becomes the program's. Null when a token leaked.
Val try_natively(Context& cx, const std::function<Val()>& step);
/// Stands for any exception that the run time raises.
Site& site_of_caught(Context& cx);
/// Gives the handler of a Try its parameter.
Val caught_exception(Context& cx, ir::Node* guard);

}  // namespace rushlight::frontend
