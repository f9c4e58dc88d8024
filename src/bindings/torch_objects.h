#pragma once

#include <Python.h>

#include <optional>

#include "values/value.h"

// Torch's own Python objects. The source file is the only one that includes torch's Python headers.

namespace rushlight::bindings {

/// Whether `object` is exactly a Tensor or a Parameter. Other subclasses change what operators mean.
bool is_plain_tensor(PyObject* object);
bool is_tensor(PyObject* object);
runtime::Value tensor_value(PyObject* tensor);
/// Empty unless `object` is a dtype, device, layout or memory format.
std::optional<runtime::Value> torch_value(PyObject* object);

/// Empty unless `object` is a `torch.Generator`.
std::optional<runtime::Value> generator_value(PyObject* object);
bool is_generator(const runtime::Value& value);

/// A new reference to a tensor, dtype, device, layout, memory format or generator. Null with a Python error
/// set.
PyObject* torch_object(const runtime::Value& value);

/// Call while handling an exception. If it is libtorch's carrier of a Python error, sets that error.
bool restore_torch_error();

}  // namespace rushlight::bindings
