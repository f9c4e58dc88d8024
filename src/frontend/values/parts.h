#pragma once

#include <functional>

#include "frontend/values/python.h"

namespace rushlight::frontend {

// Values that merge part by part.

/// Of a tuple, a slice, a range or a bound method: the values that it consists of. Else null.
Val components_of(const Val& value);
/// Applies `change` to the components or the options. Gives `value` itself where none changes.
Val map_parts(const Val& value, const std::function<Val(const Val&)>& change);
/// A value like `model`, which consists of these.
Val with_components(const Val& model, const Vals& components);

}  // namespace rushlight::frontend
