#pragma once

#include <ATen/core/ivalue.h>

#include "values/value.h"

namespace rushlight::runtime {

/// What a C++ host sees. A named tuple is a Tuple that keeps its field names, an object or mapping is a
/// GenericDict, an enum is its value, a set is a list, and a dtype, layout or memory format is an int, as
/// IValue has it. A list whose items are all tensors, ints, floats or bools is typed so.
/// A function is a capsule. Raises TypeError for a slice or a handle.
c10::IValue to_ivalue(const Value& value);

/// `expected` settles what an IValue leaves open: an int becomes a dtype, layout or memory format, and a
/// list becomes a tuple or set, where only that is expected. Raises TypeError for what has no kind.
Value from_ivalue(const c10::IValue& value, ir::Type expected = ir::Type::any());

}  // namespace rushlight::runtime
