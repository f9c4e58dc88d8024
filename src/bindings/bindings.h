#pragma once

#include <pybind11/pybind11.h>

// Each adds one file's part of `rushlight._core`.

namespace rushlight::bindings {

namespace py = pybind11;

void bind_errors(py::module_& module);
void bind_program(py::module_& module);
void bind_entry(py::module_& module);
void bind_dispatcher(py::module_& module);
void bind_functions(py::module_& module);
void bind_graph(py::module_& module);
void bind_opaque(py::module_& module);
void bind_archive(py::module_& module);
void bind_quantize(py::module_& module);
void bind_build(py::module_& module);
void bind_placement(py::module_& module);
void bind_operators(py::module_& module);
void bind_compile(py::module_& module);

}  // namespace rushlight::bindings
