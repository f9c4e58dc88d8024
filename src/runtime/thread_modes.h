#pragma once

#include <functional>

#include "runtime/value.h"

namespace rushlight::runtime {

/// Whether the module has a node that changes the grad mode or autocast.
bool changes_thread_modes(const ir::Module& module);

/// Runs `call`, and puts those modes back if it throws. A broken assumption, or any error in a trace, ends a
/// call without leaving the `with` blocks that it is in.
Value restoring_thread_modes(const std::function<Value()>& call);

}  // namespace rushlight::runtime
