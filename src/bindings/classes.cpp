#include "bindings/classes.h"

#include <algorithm>

#include "values/error.h"

namespace rushlight::bindings {
namespace {

using Form = ir::Class::Form;
using runtime::ClassRef;

std::string name_of(py::handle type) {
  const auto name = py::str(type.attr("__qualname__")).cast<std::string>();
  const auto module = py::str(type.attr("__module__")).cast<std::string>();
  if (module == "torch._C" && name == "_LinAlgError") return "torch.linalg.LinAlgError";
  return module == "builtins" ? name : module + "." + name;
}

std::string_view short_name(std::string_view name) {
  name = name.substr(0, name.find('#'));
  return name.substr(name.rfind('.') + 1);
}

}  // namespace

Classes::Classes(const ir::Module& module, const py::dict& python) : module_(&module) {
  for (const ClassRef& type : module.classes) {
    if (!python.contains(type->name)) continue;
    const py::object& object = python_[type->name] = python[type->name.c_str()];
    (type->form == Form::Handle || type->form == Form::Enum ? handles_ : types_).emplace(object.ptr(), type);
  }
}

ClassRef Classes::handle_for(py::handle object) const {
  // Bytes are told apart by their value.
  const auto same_bytes = [&](const auto& handle) {
    return PyBytes_CheckExact(handle.first) && object.equal(py::handle(handle.first));
  };
  const auto found = PyBytes_CheckExact(object.ptr()) ? std::ranges::find_if(handles_, same_bytes)
                                                      : handles_.find(object.ptr());
  return found == handles_.end() ? nullptr : found->second;
}

ClassRef Classes::class_for(py::handle type) const {
  if (const auto found = types_.find(type.ptr()); found != types_.end()) return found->second;
  const std::string name = name_of(type);
  if (name == "torch.Size") return runtime::size_class();
  if (name == "collections.deque") return runtime::deque_class();
  if (ClassRef exception = runtime::builtin_exception(name)) return exception;
  for (const Form form : {Form::Instance, Form::Tuple, Form::Dict, Form::List, Form::Exception}) {
    if (ClassRef found = unpaired(
            form, [&](const ir::Class& known) { return short_name(known.name) == short_name(name); })) {
      return found;
    }
  }
  return nullptr;
}

ClassRef Classes::unpaired(Form form, const std::function<bool(const ir::Class&)>& test) const {
  ClassRef found;
  if (module_ == nullptr) return found;
  for (const ClassRef& type : module_->classes) {
    if (type->form != form || python_.contains(type->name) || !test(*type)) continue;
    if (found != nullptr) return nullptr;
    found = type;
  }
  return found;
}

py::object Classes::python_for(const ir::Class& type) const {
  const auto found = python_.find(type.name);
  return found != python_.end() ? found->second : standard_class(type.name);
}

int Classes::traverse(visitproc visit, void* arg) const {
  for (const auto& [name, object] : python_) Py_VISIT(object.ptr());
  return 0;
}

ClassRef describe_class(py::handle type, Form form, const Classes& classes) {
  ir::Class described{.name = name_of(type), .form = form};
  const py::tuple order = type.attr("__mro__");
  for (size_t index = 1; index + 1 < order.size(); ++index) {
    const ClassRef known = classes.class_for(order[index]);
    described.bases.push_back(known != nullptr ? known->name : name_of(order[index]));
  }
  if (form == Form::Tuple || form == Form::Instance) {
    for (const py::handle field :
         py::getattr(type, "_fields", py::getattr(type, "__match_args__", py::tuple()))) {
      described.fields.push_back(field.cast<std::string>());
    }
  }
  return std::make_shared<const ir::Class>(std::move(described));
}

py::object standard_class(const std::string& name) {
  const size_t dot = name.rfind('.');
  const std::string module = dot == std::string::npos ? "builtins" : name.substr(0, dot);
  const bool container = name == "torch.Size" || name == "collections.deque" ||
                         name == "collections.OrderedDict" || name == "frozenset" ||
                         module == "torch.return_types";
  if (!container && module != "builtins" && runtime::builtin_exception(name) == nullptr) return {};
  py::object found =
      py::getattr(py::module_::import(module.c_str()), name.substr(dot + 1).c_str(), py::none());
  const bool fits = container ? PyType_Check(found.ptr()) : PyExceptionClass_Check(found.ptr());
  return fits ? found : py::object();
}

}  // namespace rushlight::bindings
