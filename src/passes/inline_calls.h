#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Replaces each call of a function that is neither recursive nor opaque with its body, and each
/// `core::apply` of a known closure with a call. Says whether anything changed.
bool inline_calls(ir::Module& module);

}  // namespace rushlight::passes
