#include "bindings/arrays.h"

#include "bindings/values.h"

namespace rushlight::bindings {
namespace {

using runtime::Kind;
using runtime::Value;

py::object helper(const char* name) { return py::module_::import("rushlight._common.arrays").attr(name); }

}  // namespace

std::optional<Value> array_value(py::handle object, ir::Type expected, const Classes& classes) {
  if (!std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("numpy.")) return std::nullopt;
  // NumPy's double is a float too, which serves wherever no object is asked for.
  if (PyFloat_Check(object.ptr()) && (!expected.may_be(Kind::Object) || expected == ir::Type::any()))
    return std::nullopt;
  if (!helper("fits_a_tensor")(object).cast<bool>()) return std::nullopt;
  auto array = c10::make_intrusive<runtime::Object>();
  array->type = classes.class_for(helper("ARRAY"));
  if (array->type == nullptr) return std::nullopt;
  for (const auto& [name, field] : py::dict(helper("fields_of")(object)))
    array->set(name.cast<std::string>(), Converter().to_value(field));
  return Value::of_object(std::move(array));
}

py::object array_object(const Value& value) {
  if (!value.is(Kind::Object) || value.as_object().type->name != "numpy.ndarray") return {};
  const py::dict fields;
  for (const auto& [name, field] : value.as_object().fields)
    fields[name.c_str()] = Converter().to_python(field);
  return helper("from_fields")(fields);
}

}  // namespace rushlight::bindings
