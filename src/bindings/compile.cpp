#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "bindings/errors.h"
#include "frontend/compiler.h"
#include "frontend/types.h"
#include "interpreter/trial_run.h"
#include "jit/program.h"

namespace rushlight::bindings {
namespace {

py::dict compile(const py::object& root, const py::list& entry_points, const py::object& opaque, int nesting,
                 double patience) {
  frontend::Compilation compiled;
  try {
    compiled = frontend::compile(root, entry_points, opaque, nesting, patience);
  } catch (const frontend::OutOfBudget& error) {
    py::set_error(compile_error_class(), error.what());
    throw py::error_already_set();
  }
  for (const py::handle entry : entry_points) {
    for (const auto& [name, form] : py::dict(entry.attr("record_forms")(compiled.classes))) {
      compiled.module->classes.push_back(std::make_shared<const ir::Class>(
          ir::Class{.name = name.cast<std::string>(),
                    .form = ir::Class::Form::Handle,
                    .value = frontend::literal_of(frontend::borrow(form.ptr())).value_or(ir::Literal())}));
    }
  }
  py::list refused;
  for (const frontend::RefusedPath& path : compiled.refused)
    refused.append(py::make_tuple(path.message, path.excused));
  return py::dict(py::arg("program") = std::make_shared<runtime::Program>(std::move(compiled.module)),
                  py::arg("guards") = compiled.guards, py::arg("sources") = compiled.sources,
                  py::arg("classes") = compiled.classes, py::arg("folded") = compiled.folded,
                  py::arg("assumptions") = compiled.assumptions, py::arg("refused") = refused,
                  py::arg("stuck") = compiled.stuck, py::arg("doubtful") = compiled.doubtful,
                  py::arg("passes") = compiled.passes, py::arg("steps") = compiled.steps);
}

bool trial_run(const py::object& action, int64_t turns) {
  const runtime::TrialRun trial(turns);
  try {
    action();
  } catch (const py::error_already_set&) {
    if (!trial.was_cut_short()) throw;
  }
  return !trial.was_cut_short();
}

}  // namespace

void bind_compile(py::module_& module) {
  module.def("compile", compile, py::arg("root"), py::arg("entry_points"), py::arg("opaque"),
             py::arg("nesting"), py::arg("patience"),
             "Evaluates entry points into one program. Gives the fields of `_frontend.result.Result`.");
  module.def(
      "trial_run", trial_run,
      "Calls `action`, whose programs are only interpreted. False if they were cut short after `turns`.");
}

}  // namespace rushlight::bindings
