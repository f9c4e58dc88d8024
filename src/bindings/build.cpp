// `_core.build`

#include "api/build.h"

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings/bindings.h"
#include "bindings/errors.h"

namespace rushlight::bindings {
namespace {

std::vector<std::string> build(const archive::Model& model, const std::filesystem::path& directory,
                               const std::vector<std::pair<std::string, std::vector<std::string>>>& methods,
                               const std::string& name, const std::string& target, bool weights_outside,
                               std::optional<int64_t> capacity) {
  std::vector<aot::Wanted> wanted;
  for (const auto& [method, inputs] : methods) wanted.push_back({method, inputs});
  try {
    const py::gil_scoped_release released;
    return api::build(model, directory, wanted, {name, target, weights_outside}, capacity);
  } catch (const aot::Refusal& error) {
    const std::string_view text = error.what();
    py::set_error(compile_error_class(),
                  owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
    throw py::error_already_set();
  }
}

}  // namespace

void bind_build(py::module_& module) { module.def("build", build); }

}  // namespace rushlight::bindings
