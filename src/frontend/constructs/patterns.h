#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

void execute_match(Context& cx, const Syntax& statement);

}  // namespace rushlight::frontend
