#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Stores to a place of the Python heap, which becomes a slot. `owner` is a namespace or a closure's cell.
void write_existing(Context& cx, const Val& owner, const Val& key, const Val& value);

}  // namespace rushlight::frontend
