#pragma once

#include "values/args.h"

// A loop counts through a sequence with `py::len` and `py::getitem`. A *walk* is such a sequence over a dict,
// set or deque that the loop may change: it raises where CPython's iterator does, and reads a value only
// when it is reached.

namespace rushlight::runtime {

/// The built-in `walk(iterable, part)`, where `part` is "keys", "values" or "items".
/// For an iterable of any other kind it gives what `py::iterate` does.
Value start_walk(const Args& in);

bool is_walk(const Value& value);
int64_t walk_length(const Value& walk);
Value walk_item(const Value& walk, const Value& index);

}  // namespace rushlight::runtime
