#define AT_PER_OPERATOR_HEADERS
#include "bindings/thread_state.h"

#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/Device.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/tensor/python_tensor.h>
#include <torch/csrc/utils/device_lazy_init.h>

#include "aten/default_device.h"
#include "aten/thread_modes.h"
#include "jit/environment.h"
#include "values/libraries.h"

namespace rushlight::bindings {
namespace {

using at::impl::PythonTorchFunctionTLS;

py::object helper(const char* name) {
  return py::module_::import("rushlight._common.thread_state").attr(name);
}

/// `torch.library._impls`, which names each kernel that Python has registered.
PySetObject* python_kernels = nullptr;

void look_for_replaced_kernels() {
  // The set is searched only after it has changed.
  static std::pair<Py_ssize_t, Py_ssize_t> searched;
  const std::pair now(python_kernels->used, python_kernels->fill);
  if (now == searched) return;
  runtime::jit::set_kernels_replaced(helper("has_replaced_kernels")().cast<bool>());
  searched = now;
}

bool initialize_device(c10::DeviceType type) {
  if (!torch::utils::is_device_lazy_init_supported(type)) return true;
  const py::gil_scoped_acquire gil;
  try {
    torch::utils::device_lazy_init(type);
  } catch (python_error& error) {
    error.restore();
    throw py::error_already_set();
  }
  // Torch leaves the device alone for fake tensors.
  return !c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE).has_value();
}

struct KeptModes {
  std::shared_ptr<void> kept;
};

}  // namespace

CallerState::CallerState(bool loaded) : device_depth_(runtime::default_device_depth()) {
  look_for_replaced_kernels();
  std::optional<c10::Device> device;
  if (at::impl::torch_function_mode_enabled()) {
    const py::object chosen = helper("default_device")(loaded);
    if (THPDevice_Check(chosen.ptr())) device = reinterpret_cast<THPDevice*>(chosen.ptr())->device;
    modes_ = PythonTorchFunctionTLS::get_state();
    while (PythonTorchFunctionTLS::stack_len() > 0) PythonTorchFunctionTLS::pop_stack();
  }
  // This is what `torch.set_default_tensor_type` sets.
  if (!device && torch::tensors::get_default_dispatch_key() != c10::DispatchKey::CPU)
    device = torch::tensors::get_default_device();
  if (device || device_depth_ > 0) runtime::push_default_device(device);
}

CallerState::~CallerState() {
  runtime::unwind_default_devices(device_depth_);
  if (modes_) PythonTorchFunctionTLS::set_state(*modes_);
}

py::object call_in_state(py::handle function, const py::list& positional, const py::dict& keywords) {
  const std::optional<c10::Device> device = runtime::default_device();
  if (!device) return function(*positional, **keywords);
  return helper("call_on")(device->str(), function, positional, keywords);
}

void bind_thread_state(py::module_& module) {
  py::set kernels = py::module_::import("torch.library").attr("_impls");
  python_kernels = reinterpret_cast<PySetObject*>(kernels.release().ptr());
  runtime::set_device_initializer(initialize_device);
  py::class_<KeptModes>(module, "KeptModes",
                        "Puts back the modes and flags that compiled code changes inside it.")
      .def(py::init())
      .def("__enter__", [](KeptModes& self) { self.kept = runtime::keep_thread_modes(); })
      .def("__exit__", [](KeptModes& self, const py::args&) { self.kept.reset(); });
  module.def("follows_default_device", runtime::follows_default_device);
}

}  // namespace rushlight::bindings
