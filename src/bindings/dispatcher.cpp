// `_core.Dispatcher`, which picks among the compilations of one callable, and `_core.CallThrough`, which
// lets an instance's `__call__` reach its own dispatcher with no Python frame.

#include "bindings/entry.h"

#include <structmember.h>

namespace rushlight::bindings {
namespace {

constexpr Py_ssize_t kMostEntries = 8;

struct Dispatcher {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* entries;
  PyObject* on_miss;
};

Dispatcher& dispatcher_of(PyObject* self) { return *reinterpret_cast<Dispatcher*>(self); }

py::object hold(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }

PyObject* fail(PyObject* type, const char* message) {
  PyErr_SetString(type, message);
  return nullptr;
}

PyObject* call_new_entry(Dispatcher& self, const Call& call) {
  if (self.on_miss == nullptr) return fail(PyExc_TypeError, "this Dispatcher was not initialized");
  try {
    const py::tuple positional(call.positional);
    for (size_t index = 0; index < call.positional; ++index)
      positional[index] = py::handle(call.arguments[index]);
    const py::dict named;
    for (Py_ssize_t index = 0; call.keywords != nullptr && index < PyTuple_GET_SIZE(call.keywords); ++index) {
      named[PyTuple_GET_ITEM(call.keywords, index)] = py::handle(call.arguments[call.positional + index]);
    }
    const py::object entry = hold(self.on_miss)(positional, named);
    if (!is_entry(entry.ptr())) return fail(PyExc_TypeError, "on_miss must return an Entry");
    // One that is given again, as a loaded file's is, is not listed twice.
    const int listed = PySequence_Contains(self.entries, entry.ptr());
    if (listed < 0 || (listed == 0 && PyList_Insert(self.entries, 0, entry.ptr()) < 0)) return nullptr;
    if (PyList_SetSlice(self.entries, kMostEntries, PY_SSIZE_T_MAX, nullptr) < 0) return nullptr;
    return call_entry(entry.ptr(), call);
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
}

PyObject* dispatch(PyObject* object, PyObject* const* arguments, size_t count, PyObject* keywords) {
  Dispatcher& self = dispatcher_of(object);
  const Call call{arguments, static_cast<size_t>(PyVectorcall_NARGS(count)), keywords};
  for (Py_ssize_t index = 0; index < PyList_GET_SIZE(self.entries); ++index) {
    // Held, since another thread may drop it from the list while it runs.
    const py::object entry = hold(PyList_GET_ITEM(self.entries, index));
    if (!is_entry(entry.ptr())) return fail(PyExc_TypeError, "a Dispatcher's entries must be of type Entry");
    bool missed = false;
    PyObject* result = call_entry(entry.ptr(), call, &missed);
    if (!missed) return result;
  }
  return call_new_entry(self, call);
}

PyObject* make_dispatcher(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  auto object = py::reinterpret_steal<py::object>(type->tp_alloc(type, 0));
  if (!object) return nullptr;
  Dispatcher& self = dispatcher_of(object.ptr());
  self.vectorcall = dispatch;
  self.entries = PyList_New(0);
  return self.entries != nullptr ? object.release().ptr() : nullptr;
}

int init_dispatcher(PyObject* self, PyObject* arguments, PyObject* keywords) {
  const char* names[] = {"on_miss", nullptr};
  PyObject* on_miss = nullptr;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "O:Dispatcher", const_cast<char**>(names), &on_miss) ==
      0)
    return -1;
  Py_XSETREF(dispatcher_of(self).on_miss, Py_NewRef(on_miss));
  return 0;
}

PyMemberDef dispatcher_members[] = {
    {"entries", T_OBJECT_EX, offsetof(Dispatcher, entries), READONLY,
     "The compilations so far, newest first."},
    {"on_miss", T_OBJECT_EX, offsetof(Dispatcher, on_miss), 0,
     "Takes (args, kwargs), and gives a new Entry."},
    {},
};

PyTypeObject dispatcher_type = {
    .ob_base = PyVarObject_HEAD_INIT(nullptr, 0).tp_name = "rushlight._core.Dispatcher",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_dealloc =
        [](PyObject* self) {
          PyObject_GC_UnTrack(self);
          Py_CLEAR(dispatcher_of(self).entries);
          Py_CLEAR(dispatcher_of(self).on_miss);
          Py_TYPE(self)->tp_free(self);
        },
    .tp_vectorcall_offset = offsetof(Dispatcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_doc =
        "Dispatcher(on_miss)\n--\n\nRuns the first entry that applies to a call, or else the one that "
        "`on_miss` gives.",
    .tp_traverse =
        [](PyObject* self, visitproc visit, void* arg) {
          Py_VISIT(dispatcher_of(self).entries);
          Py_VISIT(dispatcher_of(self).on_miss);
          return 0;
        },
    .tp_clear =
        [](PyObject* self) {
          Py_CLEAR(dispatcher_of(self).on_miss);
          return 0;
        },
    .tp_members = dispatcher_members,
    .tp_init = init_dispatcher,
    .tp_new = make_dispatcher,
};

struct CallThrough {
  PyObject_HEAD vectorcallfunc vectorcall;
  PyObject* name;
};

PyObject* call_through(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords) {
  const Py_ssize_t given = PyVectorcall_NARGS(count);
  if (given == 0) return fail(PyExc_TypeError, "a CallThrough needs an instance");
  const auto target = py::reinterpret_steal<py::object>(
      PyObject_GenericGetAttr(arguments[0], reinterpret_cast<CallThrough*>(self)->name));
  if (!target) return nullptr;
  // Before Python 3.12 a subclass does not inherit vectorcall, and would pack the arguments into a tuple.
  const bool direct = Py_TYPE(target.ptr())->tp_call == PyVectorcall_Call &&
                      PyObject_TypeCheck(target.ptr(), &dispatcher_type) != 0;
  return (direct ? dispatch : PyObject_Vectorcall)(target.ptr(), arguments + 1, given - 1, keywords);
}

PyObject* make_call_through(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* name = nullptr;
  if (PyArg_ParseTuple(arguments, "U:CallThrough", &name) == 0) return nullptr;
  auto* self = reinterpret_cast<CallThrough*>(type->tp_alloc(type, 0));
  if (self == nullptr) return nullptr;
  self->vectorcall = call_through;
  self->name = Py_NewRef(name);
  PyUnicode_InternInPlace(&self->name);
  return reinterpret_cast<PyObject*>(self);
}

PyTypeObject call_through_type = {
    .ob_base = PyVarObject_HEAD_INIT(nullptr, 0).tp_name = "rushlight._core.CallThrough",
    .tp_basicsize = sizeof(CallThrough),
    .tp_dealloc =
        [](PyObject* self) {
          Py_DECREF(reinterpret_cast<CallThrough*>(self)->name);
          Py_TYPE(self)->tp_free(self);
        },
    .tp_vectorcall_offset = offsetof(CallThrough, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_doc = "CallThrough(name)\n--\n\nA method that calls its instance's attribute `name`.",
    .tp_descr_get =
        [](PyObject* self, PyObject* instance, PyObject* /*type*/) {
          return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
        },
    .tp_new = make_call_through,
};

}  // namespace

void bind_dispatcher(py::module_& module) {
  for (PyTypeObject* type : {&dispatcher_type, &call_through_type}) {
    if (PyModule_AddType(module.ptr(), type) < 0) throw py::error_already_set();
  }
}

}  // namespace rushlight::bindings
