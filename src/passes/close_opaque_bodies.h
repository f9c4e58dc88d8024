#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Makes the body of each opaque node read its arguments in place of captures that they are or hold, and in
/// place of the slots that they were loaded from. Each body must have one caller, as the frontend leaves it.
void close_opaque_bodies(ir::Module& module);

}  // namespace rushlight::passes
