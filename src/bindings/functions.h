#pragma once

#include <optional>

#include "bindings/values.h"
#include "values/args.h"

// Function values at the boundary with Python.

namespace rushlight::bindings {

/// Stands for `object`, which is compiled when it is called. While the converter that `link` points to
/// lives, arguments and results go through it.
runtime::Value function_value(py::handle object, std::shared_ptr<Converter*> link);

/// Calls a Python function on the converted arguments.
py::object call_with(py::handle function, const runtime::Args& arguments, Converter& converter);

/// The object that a function value stands for, or a Python callable for a closure of compiled code.
py::object function_object(const runtime::Value& function);

/// The closure that `function_object` wrapped. Empty for any other object.
std::optional<runtime::Value> closure_in(py::handle object);

}  // namespace rushlight::bindings
