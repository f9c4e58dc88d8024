#pragma once

#include <optional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// An array is a constant for as long as it can be: NumPy's own object, on which calls run when compiling. One
// that was there before the call is guarded by its content. Once the program may write to its memory, or a
// branch or a container has to carry it, the next pass has it at run time, with all its views.
//
// There it is an object of the class `numpy.ndarray`, whose fields never change:
//   _tensor  the elements, on the CPU
//   _places  None, or for a view that torch's strides cannot express, the flat indices into `_tensor`
//   _scalar  whether, if it has no dimensions, it is one of NumPy's scalars and no array
// prelude/numpy_calls.py says what a call into NumPy does with either form.

/// Guards NumPy's own array, and gives whether it is a constant.
bool read_array(Context& cx, const Val& array);
/// As `promote`, for NumPy's own array.
bool promote_array(Context& cx, const Val& array);
/// Empty unless the example is an array or a scalar that the run time can hold.
std::optional<Abstract> type_of_array_example(Context& cx, const Val& example);
/// Something that the package's module for NumPy's arrays defines.
Val array_helper(const char* name);
Val array_class();
/// Of any run-time array.
Abstract array_type(Context& cx);

/// Call with an array that a call has given when compiling. Returns whether it is needed at run time.
bool adopt_array(Context& cx, const Val& array);

}  // namespace rushlight::frontend
