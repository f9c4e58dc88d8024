#include "frontend/state/world.h"

#include "frontend/values/kinds.h"

namespace rushlight::frontend {

bool is_registry(const std::string& key) {
  return key == "_parameters" || key == "_buffers" || key == "_modules";
}

std::string key_text(const Val& key) {
  return PyUnicode_Check(key.ptr()) ? text_of(key) : text_of(py::repr(key));
}

std::string path_under(Context& cx, const Val& owner, const std::string& key) {
  const auto found = cx.world.paths.find(owner.ptr());
  if (found == cx.world.paths.end() || found->second.path.empty()) return key;
  return is_registry(key) ? found->second.path : found->second.path + "." + key;
}

void note_reached(Context& cx, const Val& object, const std::string& path) {
  if (literal_of(object) || !cx.world.paths.try_emplace(object.ptr(), World::Reached{object, path}).second)
    return;
  cx.knowledge.keep(object);
  if (PyMethod_Check(object.ptr()))
    note_reached(cx, borrow(PyMethod_GET_SELF(object.ptr())), path + ".__self__");
  if (!PyTuple_Check(object.ptr())) return;
  size_t index = 0;
  for (const Val& item : items_of_tuple(object)) note_reached(cx, item, path + "." + std::to_string(index++));
}

bool is_lasting(Context& cx, const Val& object) {
  if (PyMethod_Check(object.ptr())) return is_lasting(cx, borrow(PyMethod_GET_SELF(object.ptr())));
  return cx.world.paths.contains(object.ptr()) || PyType_Check(object.ptr()) ||
         object.ptr() == Py_NotImplemented || has_type(object, known().enumeration);
}

std::string path_of(Context& cx, const Val& object) {
  const auto found = cx.world.paths.find(object.ptr());
  return found == cx.world.paths.end() ? describe(object) : found->second.path;
}

Val attributes_of_existing(Context& cx, const Val& object) {
  Val dict = instance_dict(object);
  const bool is_module = PyModule_Check(object.ptr());
  if (!is_module && !PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_IMMUTABLETYPE)) {
    cx.world.guards->instance(object, dict);
  }
  // Each thread has another, and so compiles for itself.
  if (has_type(object, known().thread_local_data)) {
    dict = read_setting(cx, known().thread_local_data.attr("__getattribute__"),
                        tuple_from({object, intern("__dict__")}));
  }
  if (!dict) return {};
  const bool tunable =
      !is_module && !has_type(object, known().enumeration) && !PyFunction_Check(object.ptr());
  if (cx.world.namespaces.emplace(dict.ptr(), tunable).second) {
    cx.world.paths[dict.ptr()] = {dict, path_of(cx, object)};
    if (tunable && known().objects.attr("has_marks")(object).cast<bool>())
      cx.world.owners[dict.ptr()] = object;
  }
  return dict;
}

void note_globals(Context& cx, const Val& globals) {
  if (cx.world.namespaces.emplace(globals.ptr(), false).second) cx.world.paths[globals.ptr()] = {globals, ""};
}

bool is_namespace(Context& cx, const Val& dict) { return cx.world.namespaces.contains(dict.ptr()); }

Val read_setting(Context& cx, const Val& getter, const Val& arguments) {
  Val value = py::reinterpret_steal<Val>(PyObject_Call(getter.ptr(), arguments.ptr(), nullptr));
  if (!value && PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw py::error_already_set();
  PyErr_Clear();
  // A getter that builds a new object every time has nothing to compare with.
  if (!value || Py_REFCNT(value.ptr()) > 1 || literal_of(value))
    cx.world.guards->result(getter, arguments, value);
  if (value && Py_REFCNT(value.ptr()) > 1) note_reached(cx, value, describe(value));
  return value;
}

}  // namespace rushlight::frontend
