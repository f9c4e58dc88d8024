#include "frontend/values/contents.h"

namespace rushlight::frontend {

Val base_of(const Val& container) {
  if (PyList_Check(container.ptr())) return borrow(&PyList_Type);
  if (PyAnySet_Check(container.ptr()))
    return borrow(PySet_Check(container.ptr()) ? &PySet_Type : &PyFrozenSet_Type);
  if (has_type(container, known().ordered_dict)) return known().ordered_dict;
  return PyDict_Check(container.ptr()) ? borrow(&PyDict_Type) : known().deque;
}

Val content_of(const Val& container) {
  if (PyList_Check(container.ptr())) return checked(PyList_AsTuple(container.ptr()));
  const bool mapping = PyDict_Check(container.ptr());
  Vals flat;
  for (const py::handle item : base_of(container).attr("__iter__")(container)) {
    flat.push_back(borrow(item.ptr()));
    if (mapping) flat.push_back(borrow(PyDict_GetItem(container.ptr(), item.ptr())));
  }
  return tuple_from(flat);
}

}  // namespace rushlight::frontend
