#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// The type of a value that reaches the program from Python. It makes known the classes in `example`.
Abstract type_of_example(Context& cx, const Val& example);

/// Whether a run-time list may turn out to be a deque.
bool may_be_deque(Context& cx, const Abstract& type);

}  // namespace rushlight::frontend
