#include "frontend/values/tokens.h"

namespace rushlight::frontend {
namespace {

struct TokenObject {
  PyObject head;
  Token* token;
};

template <class Result, Result kFailure, class... Arguments>
Result leak(Arguments... /*unused*/) {
  PyErr_SetString(leak_error(), "a run-time value reached CPython");
  return kFailure;
}

const Staged* pinned(PyObject* object) {
  const Staged* staged = as<Staged>(borrow(object));
  return staged != nullptr && staged->pin ? staged : nullptr;
}

/// Tensors hash by identity, which is how `parameters()` finds the tied ones.
Py_hash_t hash(PyObject* self) {
  const Staged* tensor = pinned(self);
  return tensor != nullptr ? PyBaseObject_Type.tp_hash(tensor->pin().ptr()) : leak<Py_hash_t, -1>();
}

PyObject* compare(PyObject* self, PyObject* other, int comparison) {
  const Staged* left = pinned(self);
  const Staged* right = pinned(other);
  // Containers take the same object as equal without asking it.
  if (comparison == Py_EQ && left != nullptr && right != nullptr && left->pin().is(right->pin()))
    Py_RETURN_TRUE;
  return leak<PyObject*, nullptr>();
}

void deallocate(PyObject* self) {
  delete reinterpret_cast<TokenObject*>(self)->token;
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* make_token_type() {
  const auto slot = [](int number, auto* function) {
    return PyType_Slot{number, reinterpret_cast<void*>(function)};
  };
  std::vector<PyType_Slot> slots = {
      slot(Py_tp_dealloc, deallocate),
      slot(Py_tp_hash, hash),
      slot(Py_tp_richcompare, compare),
      slot(Py_nb_bool, leak<int, -1, PyObject*>),
      slot(Py_sq_length, leak<Py_ssize_t, -1, PyObject*>),
      slot(Py_tp_call, leak<PyObject*, nullptr, PyObject*, PyObject*, PyObject*>)};
  for (const int number : {Py_tp_repr, Py_tp_str, Py_tp_iter, Py_nb_index, Py_nb_int, Py_nb_float}) {
    slots.push_back(slot(number, leak<PyObject*, nullptr, PyObject*>));
  }
  for (const int number : {Py_tp_getattro, Py_mp_subscript}) {
    slots.push_back(slot(number, leak<PyObject*, nullptr, PyObject*, PyObject*>));
  }
  static PyMethodDef methods[] = {
      {"__format__", leak<PyObject*, nullptr, PyObject*, PyObject*>, METH_O, nullptr}, {}};
  slots.push_back({Py_tp_methods, methods});
  slots.push_back({});
  PyType_Spec spec{"rushlight.Token", sizeof(TokenObject), 0, Py_TPFLAGS_DEFAULT, slots.data()};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

PyTypeObject* token_type() {
  static PyTypeObject* const type = make_token_type();
  return type;
}

}  // namespace

const Val& unbound() {
  static const Val& value = *new Val(wrap(std::make_unique<Token>()));
  return value;
}

PyObject* leak_error() {
  // Not an Exception, so that library code which catches those cannot swallow it.
  static PyObject* const error = PyErr_NewException("rushlight.Leak", PyExc_BaseException, nullptr);
  return error;
}

Val wrap(std::unique_ptr<Token> token) {
  Val object = checked(PyType_GenericAlloc(token_type(), 0));
  reinterpret_cast<TokenObject*>(object.ptr())->token = token.release();
  return object;
}

Token* token_of(const Val& value) {
  return value && Py_TYPE(value.ptr()) == token_type() ? reinterpret_cast<TokenObject*>(value.ptr())->token
                                                       : nullptr;
}

Val make_staged(ir::Value* value, Abstract type) {
  Staged staged;
  staged.value = value;
  staged.type = std::move(type);
  return wrap(std::move(staged));
}

Val spread(const Val& sequence) {
  Spread token;
  token.value = sequence;
  return wrap(std::move(token));
}

Val make_range(const Val& start, const Val& stop, const Val& step) {
  Range range;
  range.start = start;
  range.stop = stop;
  range.step = step;
  return wrap(std::move(range));
}

}  // namespace rushlight::frontend
