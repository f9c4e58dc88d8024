// Overrides that are written in Python, and the two steps of tracing.

#include <pybind11/stl.h>

#include "bindings/errors.h"
#include "bindings/functions.h"
#include "interpreter/overrides.h"
#include "ir/verifier.h"
#include "jit/program.h"
#include "passes/pipeline.h"
#include "passes/trace_path.h"

namespace rushlight::bindings {
namespace {

using runtime::Args;
using runtime::Program;
using runtime::Value;

/// Runs as plain Python, with the GIL.
class PythonOverride {
 public:
  PythonOverride(py::object function, const ir::Module& module, const py::dict& classes)
      : function_(std::move(function)), module_(module.clone()), classes_(*module_, classes) {}

  Value operator()(const Args& arguments) const {
    const py::gil_scoped_acquire gil;
    Converter converter(classes_);
    Converter::Crossing crossing(converter);
    try {
      Value result = converter.to_value(call_with(function_, arguments, converter));
      crossing.finish();
      return result;
    } catch (py::error_already_set& error) {
      throw_into_program(error, classes_);
    }
  }

 private:
  py::object function_;
  /// A frozen copy of the program keeps the override, and may outlive the original.
  std::unique_ptr<const ir::Module> module_;
  Classes classes_;
};

void set_override(Program& program, const std::string& name, const py::object& function,
                  const py::dict& classes) {
  if (function.is_none()) return program.overrides().set(name, {});
  const std::shared_ptr<PythonOverride> held(new PythonOverride(function, program.source(), classes),
                                             [](const PythonOverride* dead) {
                                               const py::gil_scoped_acquire gil;
                                               delete dead;
                                             });
  program.overrides().set(name, [held](const Args& arguments) { return (*held)(arguments); });
}

}  // namespace

void bind_opaque(py::module_& module) {
  module.def("set_override", set_override);
  module.def("require_opaque_name", [](const Program& program, const std::string& name) {
    runtime::require_opaque_name(program.source(), name);
  });
  module.def("has_overrides", [](const Program& program) { return !program.overrides().empty(); });
  module.def("copy_overrides",
             [](const Program& from, Program& to) { to.overrides().copy_from(from.overrides()); });
  module.def("log_path", [](const Program& program, const std::string& method) {
    return std::make_shared<Program>(passes::log_path(program.source(), method));
  });
  module.def("follow_path",
             [](const Program& program, const std::string& method, const std::vector<int64_t>& path) {
               std::shared_ptr<const ir::Module> flat = passes::trace(program.source(), method, path);
               ir::verify(*flat);
               return std::make_shared<Program>(std::move(flat));
             });
}

}  // namespace rushlight::bindings
