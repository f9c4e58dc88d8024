#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A NumPy number that is known only at run time is kept as a plain one, so that it merges and fuses as one.
// So is any double that `np.sqrt` and its kin give. A mark on it has its class, and lasts through arithmetic,
// which prelude/numpy_operators.py restates. In a run-time container, or where it meets another number at a
// branch or a loop, only Abstract::may_be_numpy is left of it, and what would depend on the class is refused.

/// How far to look into nested data for NumPy's values. A list may hold itself.
inline constexpr int kDeepestData = 8;

/// The class of a marked number, or of one of NumPy's own real numbers. Else null.
Val numpy_class(Context& cx, const Val& value);
/// A plain number as one of that class.
Val as_numpy_number(Context& cx, const Val& number, const Val& type);
/// The plain number that a NumPy number stands for. Anything else stays as it is.
Val as_python_number(Context& cx, const Val& value);
bool may_be_numpy_number(Context& cx, const Val& value);
/// Whether it is a run-time number that may be NumPy's.
bool is_staged_numpy_number(const Val& value);
/// The same number, with this as its Abstract::may_be_numpy.
Val with_numpy_flag(const Staged& number, bool as_numpy);

}  // namespace rushlight::frontend
