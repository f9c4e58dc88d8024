#include "jit/program.h"

#include <pybind11/stl.h>

#include "bindings/errors.h"
#include "bindings/report.h"
#include "frontend/values/guards.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "jit/contest.h"
#include "jit/gpu/platform.h"

namespace rushlight::bindings {
namespace {

using runtime::Program;
using runtime::Value;

std::shared_ptr<Program> parse(std::string_view text) {
  std::shared_ptr<const ir::Module> module = ir::parse(text);
  ir::verify(*module);
  return std::make_shared<Program>(std::move(module));
}

template <class Named>
py::list names_of(const std::vector<Named>& all) {
  py::list names;
  for (const Named& one : all) names.append(one.name);
  return names;
}

py::object report(const Program& program) {
  // The report waits for a lock, whose holder may need the GIL.
  const runtime::jit::Report made = [&] {
    const py::gil_scoped_release released;
    return program.report();
  }();
  return report_to_python(made);
}

py::object run(Program& program, const std::string& name, const py::sequence& arguments,
               const py::list& state) {
  const ir::Method* method = program.source().find_method(name);
  if (method == nullptr) throw py::attribute_error("the program has no method " + name);
  const Classes classes(program.source(), py::dict());
  Converter converter(classes);
  runtime::PerArgument<Value> values;
  for (const py::handle argument : arguments) values.push_back(converter.to_value(argument));
  values = runtime::bind_arguments(*method, values, {});
  std::vector<Value> slots;
  for (const py::handle slot : state) slots.push_back(converter.to_value(slot));
  const auto store = [&] {
    for (size_t index = 0; index < slots.size(); ++index) state[index] = converter.to_python(slots[index]);
  };
  return run_for_python(
      converter, /*loaded=*/false, [&] { return program.run(*method, values, slots); }, store);
}

}  // namespace

void bind_program(py::module_& module) {
  py::class_<Program, std::shared_ptr<Program>>(module, "Program", "A module of IR, made ready to run.")
      .def_static("parse", parse, py::arg("text"))
      .def("text", [](const Program& program) { return ir::print(program.source()); })
      .def_property_readonly("slot_names",
                             [](const Program& program) { return names_of(program.source().slots); })
      .def_property_readonly("method_names",
                             [](const Program& program) { return names_of(program.source().methods); })
      .def("explain_native", &Program::explain_native, py::call_guard<py::gil_scoped_release>())
      .def("report", report, "What `explain_native` puts in words. It is for tests and for debugging.")
      .def("run", run, py::arg("method"), py::arg("args"), py::arg("state") = py::list(),
           "Runs a method. `state` has a value for each slot, and receives the stores.");
  module.def("pretend_kernel_times", runtime::jit::pretend_kernel_times, py::arg("general"), py::arg("fixed"),
             "For tests: the nanoseconds that the runs of each kind of kernel are taken to last, in turn.");
  module.def("pretend_gpu", runtime::jit::gpu::pretend_gpu, py::arg("device_type"), py::arg("library"),
             "For tests: takes that type of device for CUDA, with the driver and NVRTC from the library.");
  py::class_<frontend::Guards, std::shared_ptr<frontend::Guards>>(module, "Guards",
                                                                  "What a compilation relied on.")
      .def("hold", &frontend::Guards::hold);
}

}  // namespace rushlight::bindings
