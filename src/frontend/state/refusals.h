#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Ending a path that cannot be compiled.

/// Ends the path, because it cannot be compiled.
[[noreturn]] void refuse(Context& cx, const std::string& reason, const std::string& way_out);
/// The same, for a path that no example need show to be unused.
[[noreturn]] void assume_unreached(Context& cx, const std::string& reason, const std::string& way_out);
/// Ends the path after a node that cannot have returned.
[[noreturn]] void unreachable(Context& cx);

}  // namespace rushlight::frontend
