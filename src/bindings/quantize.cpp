// `_core.Quantizer`. Python makes the calls of the calibration, between its two steps.

#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "quantizing/quantizer.h"

namespace rushlight::bindings {
namespace {

using quantizing::Layer;
using quantizing::Quantizer;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

/// A Python function can be interrupted, so Ctrl-C ends the work between two weights.
std::pair<archive::Model, std::vector<Layer>> finish(Quantizer& quantizer, const py::function& progress,
                                                     const py::function& trial) {
  const py::gil_scoped_release released;
  quantizing::Quantized result = quantizer.finish(
      [&](size_t done, size_t count) {
        const py::gil_scoped_acquire gil;
        progress(done, count);
      },
      [&](archive::Model model) {
        const py::gil_scoped_acquire gil;
        return trial(std::move(model)).cast<double>();
      });
  return {std::move(result.model), std::move(result.layers)};
}

}  // namespace

void bind_quantize(py::module_& module) {
  py::class_<Layer>(module, "QuantizedLayer")
      .def_readonly("name", &Layer::name)
      .def_readonly("shape", &Layer::shape)
      .def_readonly("precision", &Layer::precision)
      .def_readonly("block", &Layer::block)
      .def_readonly("bytes", &Layer::bytes)
      .def_readonly("error", &Layer::error)
      .def_readonly("activation_bits", &Layer::activation_bits)
      .def_readonly("activation_error", &Layer::activation_error)
      .def_readonly("reason", &Layer::reason);
  py::class_<Quantizer>(module, "Quantizer")
      .def(py::init([](const archive::Model& model, const std::string& precision,
                       const std::vector<std::string>& keep) {
        const py::gil_scoped_release released;
        return std::make_unique<Quantizer>(model, precision, keep);
      }))
      .def("observed", &Quantizer::observed, WithoutGil())
      .def("finish", finish);
}

}  // namespace rushlight::bindings
