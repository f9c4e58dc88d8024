#pragma once

#include <optional>

#include "primitives/node.h"

namespace rushlight::primitives {

/// The value of a scalar in the call being lowered, if it follows from sizes and constants with little work.
/// A library may test a mask that it has made from a length.
std::optional<Word> foresee(const Node& scalar);

}  // namespace rushlight::primitives
