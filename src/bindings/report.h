#pragma once

#include <pybind11/pybind11.h>

#include "jit/report.h"

namespace rushlight::bindings {

/// Namespaces and lists, with the report's own names. A kernel's `program` is a function that gives its text.
pybind11::object report_to_python(const runtime::jit::Report& report);

}  // namespace rushlight::bindings
