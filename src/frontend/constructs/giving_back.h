#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The parts of borrowing.h that evaluate Python.

/// The dict that `object` has under `name`, or where that was there before the call, a copy in its place.
Val borrow_table(Context& cx, const Val& object, const Val& name);

/// Call where the compiled code is left.
void require_given_back(Context& cx);

}  // namespace rushlight::frontend
