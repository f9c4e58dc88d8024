#include <torch/version.h>

#include "bindings/bindings.h"
#include "bindings/thread_state.h"

PYBIND11_MODULE(_core, module) {
  using namespace rushlight::bindings;  // NOLINT(*-using-namespace)
  module.doc() = "The C++ core of rushlight.";
  module.attr("__version__") = RUSHLIGHT_VERSION;
  module.attr("torch_version") = TORCH_VERSION;
  // Torch's Python types must exist before any value is converted.
  py::module_::import("torch");
  bind_errors(module);
  bind_program(module);
  bind_entry(module);
  bind_dispatcher(module);
  bind_functions(module);
  bind_graph(module);
  bind_opaque(module);
  bind_archive(module);
  bind_quantize(module);
  bind_build(module);
  bind_placement(module);
  bind_operators(module);
  bind_compile(module);
  bind_thread_state(module);
}
