#pragma once

#include <optional>

#include "frontend/library_calls.h"
#include "frontend/lower.h"

// An array is a constant for as long as it can be: NumPy's own object, on which calls run when compiling. One
// that was there before the call is guarded by its content. Once the program may write to its memory, or a
// branch or a container has to carry it, the next pass has it at run time, with all its views.
//
// There it is an object of the class `numpy.ndarray`, whose fields never change:
//   _tensor  the elements, on the CPU
//   _places  None, or for a view that torch's strides cannot express, the flat indices into `_tensor`
//   _scalar  whether, if it has no dimensions, it is one of NumPy's scalars and no array
// _prelude/numpy_calls.py says what a call into NumPy does with either form.

namespace rushlight::frontend {

bool is_array_class(const Val& type);
/// Guards NumPy's own array, and gives whether it is a constant.
bool read_array(Context& cx, const Val& array);
/// As `promote`, for NumPy's own array.
bool promote_array(Context& cx, const Val& array);
/// Empty unless the example is an array or a scalar that the run time can hold.
std::optional<Abstract> type_of_array_example(Context& cx, const Val& example);

// Each of these is null where NumPy has no part in it.

/// What the run time is given in place of `value`.
Val stage_array(Context& cx, const Val& value, Lowering how);
/// A special method of arrays.
Val array_method(const std::string& name);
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
/// The intrinsics that _prelude/numpy_values.py declares.
Val call_array_intrinsic(Context& cx, const std::string& name, const Vals& arguments);

}  // namespace rushlight::frontend
