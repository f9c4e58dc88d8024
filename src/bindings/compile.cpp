#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "frontend/compiler.h"
#include "runtime/program.h"

namespace rushlight::bindings {

void bind_compile(py::module_& module) {
  module.def(
      "compile",
      [](const py::object& root, const py::list& entry_points, const py::object& opaque) {
        frontend::Compilation compiled = frontend::compile(root, entry_points, opaque);
        py::list refused;
        for (const frontend::RefusedPath& path : compiled.refused)
          refused.append(py::make_tuple(path.message, path.excused));
        return py::dict(py::arg("program") = std::make_shared<runtime::Program>(std::move(compiled.module)),
                        py::arg("guards") = compiled.guards, py::arg("sources") = compiled.sources,
                        py::arg("classes") = compiled.classes, py::arg("folded") = compiled.folded,
                        py::arg("assumptions") = compiled.assumptions, py::arg("refused") = refused,
                        py::arg("stuck") = compiled.stuck);
      },
      "Evaluates entry points into one program. Gives the fields of `_result.Result`.");
}

}  // namespace rushlight::bindings
