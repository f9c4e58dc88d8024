#pragma once

#include "bindings/bindings.h"

namespace rushlight::bindings {

/// The arguments of a vectorcall.
struct Call {
  PyObject* const* arguments;
  size_t positional;
  /// A tuple that names the arguments after the positional ones, or null.
  PyObject* keywords;
};

bool is_entry(PyObject* object);

/// Runs a `_core.Entry`, and gives a new reference, or null with an error set. If the entry does not apply
/// to the call, it raises the reason; or, given `missed`, sets that and gives null with no error.
PyObject* call_entry(PyObject* entry, const Call& call, bool* missed = nullptr);

}  // namespace rushlight::bindings
