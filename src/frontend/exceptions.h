#pragma once

#include "frontend/context.h"

// The statements that raise and catch.

namespace rushlight::frontend {

void execute_raise(Context& cx, const Syntax& statement);
void execute_assert(Context& cx, const Syntax& statement);
void execute_try(Context& cx, const Syntax& statement);
void execute_with(Context& cx, const Syntax& statement);

}  // namespace rushlight::frontend
