#pragma once

#include "values/value.h"

namespace rushlight::runtime {

/// What `in`, `remove` and `discard` look for: the item, or for a set the frozenset that equals it.
Value as_member(const Value& item);

}  // namespace rushlight::runtime
