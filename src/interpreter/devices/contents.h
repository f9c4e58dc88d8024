#pragma once

#include <functional>

#include "values/value.h"

namespace rushlight::runtime::placement {

inline constexpr ir::Type kMayHoldTensors =
    Kind::Tensor | Kind::Tuple | Kind::List | Kind::Dict | Kind::Object;

/// Calls `visit` on `value` and on everything that it holds, at any depth. A container is entered once.
void for_each_part(const Value& value, const std::function<void(const Value&)>& visit);

}  // namespace rushlight::runtime::placement
