#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

ir::LocationRef current_location(Context& cx);
/// The key for a site at the expression being evaluated.
uint64_t site_key(Context& cx, const void* detail = nullptr);

bool is_in_prelude(Context& cx);

}  // namespace rushlight::frontend
