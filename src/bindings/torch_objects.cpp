#define AT_PER_OPERATOR_HEADERS
#include "bindings/torch_objects.h"

#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/Layout.h>
#include <torch/csrc/MemoryFormat.h>
#include <torch/csrc/autograd/python_variable.h>

#include "aten/generators.h"
#include "values/names.h"

namespace rushlight::bindings {

using runtime::Kind;
using runtime::Value;

bool is_plain_tensor(PyObject* object) { return THPVariable_CheckExact(object); }

bool is_tensor(PyObject* object) {
  return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(THPVariableClass)) != 0;
}

Value tensor_value(PyObject* tensor) { return Value::of_tensor(THPVariable_Unpack(tensor)); }

std::optional<Value> torch_value(PyObject* object) {
  if (THPDtype_Check(object)) return Value::of_dtype(reinterpret_cast<THPDtype*>(object)->scalar_type);
  if (THPDevice_Check(object)) return Value::of_device(reinterpret_cast<THPDevice*>(object)->device);
  const std::string_view type = Py_TYPE(object)->tp_name;
  if (type == "torch.layout") return Value::of_layout(reinterpret_cast<THPLayout*>(object)->layout);
  if (type == "torch.memory_format")
    return Value::of_memory_format(reinterpret_cast<THPMemoryFormat*>(object)->memory_format);
  return std::nullopt;
}

std::optional<Value> generator_value(PyObject* object) {
  if (PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(THPGeneratorClass)) == 0)
    return std::nullopt;
  return runtime::of_generator(THPGenerator_Unwrap(object));
}

bool is_generator(const Value& value) { return runtime::generator_in(value) != nullptr; }

PyObject* torch_object(const Value& value) {
  if (const at::Generator* generator = runtime::generator_in(value)) return THPGenerator_Wrap(*generator);
  if (value.is(Kind::Tensor)) return THPVariable_Wrap(value.as_tensor());
  if (value.is(Kind::Device)) return THPDevice_New(value.as_device());
  return PyObject_GetAttrString(pybind11::module_::import("torch").ptr(), runtime::torch_name(value).c_str());
}

bool restore_torch_error() {
  try {
    throw;
  } catch (python_error& error) {
    error.restore();
    return PyErr_Occurred() != nullptr;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace rushlight::bindings
