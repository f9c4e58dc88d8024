#pragma once

#include <span>

#include "frontend/constructs/intrinsic.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/staging.h"

namespace rushlight::frontend {

// What Python's constructs do with NumPy's arrays. See numpy_arrays.h. Each function gives null where NumPy
// has no part in it.

/// What the run time is given in place of `value`.
Val stage_array(Context& cx, const Val& value, Lowering how);
Val numpy_attribute(Context& cx, const Val& object, const Val& name);
/// `isinstance` and `type`, which tell a run-time array from a scalar.
Val is_array_instance(Context& cx, const Val& value, const Val& classes);
Val class_of_array(Context& cx, const Val& value);
/// `left op= right`, where a tensor or a list takes a scalar in place.
Val update_with_array(Context& cx, ir::Op op, const Val& left, const Val& right);
/// `torch.tensor` and its kin.
Val tensor_from_arrays(Context& cx, const OperatorName& callee, const Arguments& arguments);

/// A tensor's index, with tensors in place of its arrays.
Val arrays_as_indices(Context& cx, const Val& index);

/// The intrinsics that prelude/numpy_values.py declares.
std::span<const Intrinsic> array_intrinsics();

}  // namespace rushlight::frontend
