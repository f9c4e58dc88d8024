// `_core.check_placement`, which runs under a dispatch mode that makes tensors with no elements.

#include <ATen/ops/empty_strided.h>
#include <pybind11/stl.h>

#include "archive/tensors.h"
#include "bindings/bindings.h"
#include "bindings/errors.h"
#include "placement/check.h"

namespace rushlight::bindings {
namespace {

using runtime::Value;

/// The dispatch mode leaves it without memory.
at::Tensor simulated(const at::Tensor& tensor) {
  if (!archive::is_plain(tensor)) return tensor;
  return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options())
      .set_requires_grad(tensor.requires_grad());
}

/// The last of `arguments` are named by `keywords`. A slot that `state` lacks has no value.
py::object check_placement(const runtime::Program& program, const std::string& name,
                           const py::tuple& arguments, const std::vector<std::string>& keywords,
                           const py::dict& state, const py::dict& python_classes,
                           const py::function& count_guesses, bool loaded) {
  const ir::Module& source = program.source();
  const ir::Method* method = source.find_method(name);
  if (method == nullptr) throw py::attribute_error("the program has no method " + name);
  const Classes classes(source, python_classes);
  Converter converter(classes);
  std::vector<Value> inputs;
  for (const int position : runtime::bind_positions(*method, arguments.size(), keywords)) {
    const ir::Parameter& parameter = method->parameters[inputs.size()];
    inputs.push_back(position >= 0 ? converter.to_value(arguments[position], parameter.type)
                                   : Value::of_literal(parameter.default_value.value_or(ir::Literal())));
  }
  for (size_t slot = 0; slot < source.slots.size(); ++slot) {
    const py::int_ key(slot);
    inputs.push_back(state.contains(key) ? converter.to_value(state[key], source.slots[slot].type)
                                         : Value::of(runtime::Kind::Unbound));
  }
  const auto make_inputs = [&] { return archive::map_tensors(inputs, simulated); };
  const auto count = [&] {
    const py::gil_scoped_acquire gil;
    return count_guesses().cast<int64_t>();
  };
  const auto check = [&] {
    std::vector<Value> gaps;
    for (std::string& gap : runtime::placement::check(program, *method, {make_inputs, count}))
      gaps.push_back(Value::of_str(std::move(gap)));
    return Value::of_list(std::move(gaps));
  };
  return run_for_python(converter, loaded, check, [] {});
}

}  // namespace

void bind_placement(py::module_& module) {
  module.def("check_placement", check_placement, py::arg("program"), py::arg("method"), py::arg("arguments"),
             py::arg("keywords"), py::arg("state"), py::arg("classes"), py::arg("count_guesses"),
             py::arg("loaded"));
}

}  // namespace rushlight::bindings
