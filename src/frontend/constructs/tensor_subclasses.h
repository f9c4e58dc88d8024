#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// An instance of a subclass of Tensor is an object to the evaluator, and no tensor. Whatever torch would hand
// to its class goes to prelude/torch_function.py, which does the same.

/// The call of a function that `_frontend/callables.py` treats. Null where no subclass has a say in it.
Val call_with_subclasses(Context& cx, const Val& callee, const Val& treatment, const Arguments& arguments);
/// Refuses a run-time sequence that may hold one.
void require_no_instances_inside(Context& cx, const Val& value);
/// A special method of a plain tensor, which is the first operand. Null unless another holds a subclass.
Val apply_to_subclasses(Context& cx, const std::string& method, const Vals& operands);
/// Null unless it is a property that an instance of a subclass has from Tensor.
Val get_subclass_property(Context& cx, const Val& descriptor, const Val& object);

/// The body of an instance of the Python heap, under a guard. None for any other instance.
Val body_of_existing(Context& cx, const Val& instance);

/// What `unpack` makes of an object of the Python heap that never changes. Its tensors are slots, which are
/// named after the object. `unpack` also gives a dict of those that nothing else holds: they are constants.
Val unpack_existing(Context& cx, const Val& object, const Val& unpack);
/// For an instance that only stands for a tensor in compiled code: that tensor. Null for any other value.
Val tensor_stood_for(Context& cx, const Val& value);

/// Called from `__enter__`: turns `__torch_function__` off for all that the `with` statement's body
/// evaluates. No variable could say so, since an exception or a run-time function would leave its value
/// unknown.
void disable_torch_function(Context& cx);
bool is_torch_function_enabled(Context& cx);

}  // namespace rushlight::frontend
