#include "bindings/special_objects.h"

#include "ir/default_dicts.h"

namespace rushlight::bindings {
namespace {

py::object subclasses(const char* name) {
  return py::module_::import("rushlight._common.tensor_subclasses").attr(name);
}
py::object default_dict() { return py::module_::import("collections").attr("defaultdict"); }
py::object builtin(const char* name) { return py::module_::import("builtins").attr(name); }

}  // namespace

py::object description_of(py::handle tensor) { return subclasses("description_of")(tensor); }

py::object tensor_from_body(py::handle type, py::handle body) {
  return subclasses("instance_from")(type, body);
}

runtime::ClassRef class_with_factory(py::handle object) {
  if (!py::type::handle_of(object).is(default_dict())) return nullptr;
  const py::object factory = object.attr("default_factory");
  for (const char* name : ir::kFactories) {
    if (!factory.is(builtin(name))) continue;
    return std::make_shared<const ir::Class>(ir::Class{.name = ir::default_dict_class(name),
                                                       .form = ir::Class::Form::Dict,
                                                       .bases = {"collections.defaultdict", "dict"}});
  }
  return nullptr;
}

py::object empty_dict_with_factory(const ir::Class& type) {
  for (const char* name : ir::kFactories) {
    if (type.name == ir::default_dict_class(name)) return default_dict()(builtin(name));
  }
  return {};
}

}  // namespace rushlight::bindings
