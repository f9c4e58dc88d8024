#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The statements that raise and catch.

void execute_raise(Context& cx, const Syntax& statement);
void execute_assert(Context& cx, const Syntax& statement);
void execute_try(Context& cx, const Syntax& statement);
void execute_with(Context& cx, const Syntax& statement);

}  // namespace rushlight::frontend
