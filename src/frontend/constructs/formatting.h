#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// The built-in `str`, `repr` or `format`, which alone takes a `specification`.
Val to_text(Context& cx, const std::string& function, const Val& value, const Val& specification = {});

}  // namespace rushlight::frontend
