#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <string>
#include <unordered_set>
#include <vector>

namespace rushlight::frontend {

namespace py = pybind11;

/// What the evaluator computes with: a live Python object, or a token from tokens.h.
using Val = py::object;
using Vals = std::vector<Val>;

/// The Python objects that the evaluator tests for.
struct Known {
  Val tensor, parameter, buffer, module, dtype, device, layout, memory_format, size;
  Val deque, ordered_dict, default_dict, enumeration, thread_local_data;
  Val builtins, operators;
  /// The package's own modules: those of these names in _frontend.
  Val source, callables, objects, prelude;
};
const Known& known();

inline Val borrow(PyObject* object) { return py::reinterpret_borrow<Val>(object); }
inline Val borrow(PyTypeObject* type) { return borrow(reinterpret_cast<PyObject*>(type)); }
/// Takes the result of a C API call, and throws when that failed.
Val checked(PyObject* result);
Val intern(const std::string& text);

inline Val type_of(const Val& object) { return borrow(Py_TYPE(object.ptr())); }
inline PyTypeObject* as_type(const Val& type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }
/// By the real type alone, so that no `__instancecheck__` runs.
inline bool has_type(const Val& object, const Val& type) {
  return PyObject_TypeCheck(object.ptr(), as_type(type));
}
inline bool derives(const Val& type, const Val& base) {
  return PyType_IsSubtype(as_type(type), as_type(base)) != 0;
}
/// Searches the method resolution order. Null when absent.
inline Val find_in_type(const Val& type, const Val& name) {
  return borrow(_PyType_Lookup(as_type(type), name.ptr()));
}

inline std::string text_of(const py::handle& object) { return py::str(object).cast<std::string>(); }
inline std::string name_of_type(const Val& type) { return text_of(type.attr("__name__")); }
/// A short description for messages, which runs no `__repr__`.
std::string describe(const Val& object);

Vals items_of_tuple(const Val& tuple);
/// `type` may be a subclass, such as a named tuple, whose constructor is not run.
Val tuple_from(const Vals& items, const Val& type = {});

using NameSet = std::unordered_set<PyObject*>;

/// The same object, or equal immutable ones of one type.
bool same_constant(PyObject* a, PyObject* b);

/// The items of a tuple that the evaluator or the prelude has laid out, to be bound to names.
template <size_t kCount>
std::array<Val, kCount> unpacked(const Vals& items) {
  std::array<Val, kCount> named_items;
  for (size_t i = 0; i < kCount; ++i) named_items[i] = items.at(i);
  return named_items;
}
template <size_t kCount>
std::array<Val, kCount> unpacked(const Val& tuple) {
  return unpacked<kCount>(items_of_tuple(tuple));
}

/// Of a slice or a range.
Vals start_stop_step(const Val& value);
/// An object's own `__dict__`, read without running an override. Null when it has none.
Val instance_dict(const Val& object);
/// Something that a module of the prelude defines.
Val restated(const char* module, const char* name);

}  // namespace rushlight::frontend
