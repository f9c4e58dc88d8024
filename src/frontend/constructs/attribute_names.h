#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Gives `consume` the name of an attribute. One that is known only at run time makes a branch for each that
/// it may be.
Val with_name(Context& cx, const Val& object, const Val& name, const Consumer& consume);

}  // namespace rushlight::frontend
