#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "bindings/bindings.h"
#include "values/value.h"

namespace rushlight::bindings {

/// Pairs a module's classes with the Python classes and objects that they stand for.
class Classes {
 public:
  /// For values outside any program.
  Classes() = default;
  /// `python` maps the name of a class of `module` to a Python class, or for a Handle or Enum to the object.
  /// A loaded file has no entries. `module` must outlive this.
  Classes(const ir::Module& module, const py::dict& python);

  /// The Handle or Enum class whose instance is `object`. Null if none.
  runtime::ClassRef handle_for(py::handle object) const;
  /// The class for instances of `type`: the one paired with it, one of Python's or torch's own, or the
  /// module's class of that name if that is paired with nothing. Null if none.
  runtime::ClassRef class_for(py::handle type) const;
  /// The one unpaired class of this form that `test` accepts. Null if there are none or several.
  runtime::ClassRef unpaired(ir::Class::Form form, const std::function<bool(const ir::Class&)>& test) const;
  /// What `type` is paired with, or Python's or torch's own class of that name. Null if neither.
  py::object python_for(const ir::Class& type) const;

  /// Reports the Python objects held, as `tp_traverse` does.
  int traverse(visitproc visit, void* arg) const;

 private:
  const ir::Module* module_ = nullptr;
  std::unordered_map<std::string, py::object> python_;
  std::unordered_map<PyObject*, runtime::ClassRef> handles_;
  std::unordered_map<PyObject*, runtime::ClassRef> types_;
};

/// A class for a Python class that no module knows, with its name, bases and fields.
/// A base that `classes` knows has the name that it has there.
runtime::ClassRef describe_class(py::handle type, ir::Class::Form form, const Classes& classes);

/// Python's or torch's own class of this name. Null if none. A name from a file is safe here.
py::object standard_class(const std::string& name);

}  // namespace rushlight::bindings
