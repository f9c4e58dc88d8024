#include "frontend/values/python_guards.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// Zero where this Python keeps no version, so that the entries are always looked up.
uint64_t dict_version([[maybe_unused]] PyObject* dict) {
#if PY_VERSION_HEX < 0x030C0000
  // An OrderedDict can be reordered without a change of version, which `members` allows for.
  return reinterpret_cast<PyDictObject*>(dict)->ma_version_tag;
#else
  return 0;
#endif
}

/// The keys of a dict or the items of another container. Empty with an error set on failure.
Vals current_members(const Val& container) {
  Vals items;
  PyTypeObject* base = Py_TYPE(container.ptr());
  while (PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE) && !PyType_HasFeature(base, Py_TPFLAGS_IMMUTABLETYPE)) {
    base = base->tp_base;
  }
  const Val iterator = py::reinterpret_steal<Val>(base->tp_iter(container.ptr()));
  while (iterator) {
    Val item = py::reinterpret_steal<Val>(PyIter_Next(iterator.ptr()));
    if (!item) break;
    items.push_back(std::move(item));
  }
  return items;
}

bool same_members(const Val& container, const Vals& items) {
  if (PyDict_Check(container.ptr()) && (items.empty() || PyDict_GET_SIZE(container.ptr()) == 0)) {
    return items.empty() && PyDict_GET_SIZE(container.ptr()) == 0;
  }
  return std::ranges::equal(current_members(container), items,
                            [](const Val& a, const Val& b) { return same_constant(a.ptr(), b.ptr()); });
}

/// The first that `find` gives for `argument`, or for what its tuples, lists and dicts hold.
PyObject* search(PyObject* argument, const std::function<PyObject*(const Val&)>& find) {
  Vals pending = {borrow(argument)};
  std::unordered_set<PyObject*> seen;
  while (!pending.empty()) {
    const Val value = std::move(pending.back());
    pending.pop_back();
    if (PyObject* found = find(value)) return found;
    if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr()) && !PyDict_Check(value.ptr())) continue;
    if (!seen.insert(value.ptr()).second) continue;
    const Vals items =
        current_members(PyDict_Check(value.ptr()) ? checked(PyDict_Values(value.ptr())) : value);
    pending.insert(pending.end(), items.begin(), items.end());
  }
  return nullptr;
}

}  // namespace

bool PythonGuards::first(Sort sort, const Val& object, const Val& detail) {
  return seen_.emplace(sort, object.ptr(), detail.ptr()).second;
}

void PythonGuards::add_entry(std::vector<Namespace>& spaces, const Val& owner, const Val& key,
                             const Val& value) {
  if (!first(Sort::Entry, owner, key)) return;
  const auto [place, added] = namespace_index_.try_emplace(owner.ptr(), spaces.size());
  if (added) spaces.push_back({.owner = owner});
  spaces[place->second].entries.emplace_back(key, value);
}

void PythonGuards::item(const Val& dict, const Val& key, const Val& value) {
  add_entry(dicts_, dict, key, value);
}

void PythonGuards::class_attribute(const Val& type, const Val& name, const Val& value) {
  if (!PyType_HasFeature(as_type(type), Py_TPFLAGS_IMMUTABLETYPE)) add_entry(classes_, type, name, value);
}

bool PythonGuards::members(const Val& container) {
  if (!first(Sort::Members, container)) return false;
  members_.push_back({container, current_members(container)});
  return true;
}

void PythonGuards::instance(const Val& object, const Val& dict) {
  if (first(Sort::Instance, object)) instances_.push_back({object, type_of(object), dict});
}

void PythonGuards::cell(const Val& cell, const Val& value) {
  if (first(Sort::Cell, cell)) cells_.emplace_back(cell, value);
}

void PythonGuards::function(const Val& function) {
  if (!first(Sort::Function, function)) return;
  PyObject* object = function.ptr();
  const Val keywords = borrow(PyFunction_GET_KW_DEFAULTS(object));
  functions_.push_back(
      {function, borrow(PyFunction_GET_CODE(object)), borrow(PyFunction_GET_DEFAULTS(object)), keywords});
  if (!keywords) return;
  for (const auto& [name, value] : py::dict(keywords))
    item(keywords, borrow(name.ptr()), borrow(value.ptr()));
}

void PythonGuards::result(const Val& callable, const Val& arguments, const Val& value) {
  const auto repeats = [&](const Result& other) {
    return other.callable.is(callable) && same_constant(other.arguments.ptr(), arguments.ptr());
  };
  if (std::ranges::none_of(results_, repeats)) results_.push_back({callable, arguments, value});
}

void PythonGuards::absent_from_tensors(const Val& name) {
  if (first(Sort::AbsentFromTensors, name)) absent_from_tensors_.push_back(name);
}

void PythonGuards::names_left_out(const Val& names) { names_left_out_.attr("update")(names); }

PyObject* PythonGuards::unforeseen_attribute(PyObject* argument) const {
  if (absent_from_tensors_.empty()) return nullptr;
  return search(argument, [&](const Val& value) -> PyObject* {
    if (!is_tensor(value)) return nullptr;
    const Val own = checked(PyObject_GenericGetDict(value.ptr(), nullptr));
    for (const Val& name : absent_from_tensors_) {
      if (PyDict_GetItem(own.ptr(), name.ptr()) != nullptr) return name.ptr();
    }
    return nullptr;
  });
}

bool PythonGuards::foresees_names(PyObject* argument) const {
  const auto left_out = [&](const Val& value) {
    return PyUnicode_CheckExact(value.ptr()) && names_left_out_.contains(value) ? value.ptr() : nullptr;
  };
  return names_left_out_.empty() || search(argument, left_out) == nullptr;
}

bool PythonGuards::hold() {
  const auto fail = [] {
    PyErr_Clear();
    return false;
  };
  for (Namespace& dict : dicts_) {
    const uint64_t version = dict_version(dict.owner.ptr());
    if (version != 0 && version == dict.version) continue;
    for (const auto& [key, value] : dict.entries) {
      if (!same_constant(PyDict_GetItem(dict.owner.ptr(), key.ptr()), value.ptr())) return false;
    }
    dict.version = version;
  }
  for (Namespace& type : classes_) {
    const PyTypeObject* owner = as_type(type.owner);
    if (owner->tp_version_tag != 0 && owner->tp_version_tag == type.version) continue;
    for (const auto& [name, value] : type.entries) {
      if (!same_constant(find_in_type(type.owner, name).ptr(), value.ptr())) return false;
    }
    type.version = owner->tp_version_tag;
  }
  for (Members& members : members_) {
    const uint64_t version =
        PyDict_CheckExact(members.container.ptr()) ? dict_version(members.container.ptr()) : 0;
    if (version != 0 && version == members.version) continue;
    if (!same_members(members.container, members.items)) return fail();
    members.version = version;
  }
  for (const auto& [object, type, dict] : instances_) {
    if (Py_TYPE(object.ptr()) != as_type(type)) return false;
    if (dict && !instance_dict(object).is(dict)) return false;
  }
  for (const auto& [cell, value] : cells_) {
    if (!same_constant(PyCell_GET(cell.ptr()), value.ptr())) return false;
  }
  for (const auto& [function, code, defaults, keyword_defaults] : functions_) {
    if (PyFunction_GET_CODE(function.ptr()) != code.ptr()) return false;
    if (PyFunction_GET_DEFAULTS(function.ptr()) != defaults.ptr()) return false;
    if (PyFunction_GET_KW_DEFAULTS(function.ptr()) != keyword_defaults.ptr()) return false;
  }
  for (const auto& [callable, arguments, value] : results_) {
    const Val now = py::reinterpret_steal<Val>(PyObject_Call(callable.ptr(), arguments.ptr(), nullptr));
    if (!now) PyErr_Clear();
    if (!same_constant(now.ptr(), value.ptr())) return false;
  }
  return true;
}

}  // namespace rushlight::frontend
