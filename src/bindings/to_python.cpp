#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "aten/subclasses.h"
#include "bindings/arrays.h"
#include "bindings/functions.h"
#include "bindings/special_objects.h"
#include "bindings/torch_objects.h"
#include "bindings/values.h"
#include "ir/container_attributes.h"
#include "values/error.h"
#include "values/python.h"
#include "values/recursion.h"

namespace rushlight::bindings {
namespace {

using Form = ir::Class::Form;
using runtime::Kind;
using runtime::Value;

void check(int status) {
  if (status < 0) throw py::error_already_set();
}

py::object collection(const char* name) { return py::module_::import("collections").attr(name); }

/// What stands in for the user's own classes, which a loaded file does not have.
py::object stand_ins() { return py::module_::import("rushlight._common.stand_ins"); }

/// An instance of `type` that no `__new__` or `__init__` written in Python has touched.
py::object blank_instance(py::handle type, const py::tuple& arguments = py::tuple()) {
  if (!PyType_Check(type.ptr()))
    throw py::type_error("expected a class, but got " + py::repr(type).cast<std::string>());
  auto* subtype = reinterpret_cast<PyTypeObject*>(type.ptr());
  PyTypeObject* base = subtype;
  while (PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE) != 0 &&
         PyType_HasFeature(base, Py_TPFLAGS_IMMUTABLETYPE) == 0) {
    base = base->tp_base;
  }
  return owned(base->tp_new(subtype, arguments.ptr(), nullptr));
}

}  // namespace

py::object Converter::to_python(const Value& value) {
  switch (value.kind()) {
    case Kind::None:
      return py::none();
    case Kind::Bool:
      return py::bool_(value.as_bool());
    case Kind::Int:
      return py::int_(value.as_int());
    case Kind::Float:
      return py::float_(value.as_float());
    case Kind::Complex:
      return owned(PyComplex_FromDoubles(value.as_complex().real(), value.as_complex().imag()));
    case Kind::Str:
      return owned(PyUnicode_DecodeUTF8(value.as_str().data(), std::ssize(value.as_str()), "surrogatepass"));
    case Kind::Ellipsis:
      return py::ellipsis();
    case Kind::Unbound:
      runtime::raise("UnboundLocalError", "a variable is used before it is assigned");
    case Kind::Tensor:
    case Kind::Dtype:
    case Kind::Device:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return owned(torch_object(value));
    case Kind::Function:
      return function_object(value);
    default:
      break;
  }
  if (memo_) {
    const auto seen = memo_->by_value.find(value.identity());
    if (seen != memo_->by_value.end()) return memo_->pairs[seen->second].object;
  }
  const runtime::RecursionGuard guard;
  if (value.is(Kind::Tuple | Kind::Slice)) {
    py::object tuple = tuple_to_python(value);
    // So that reading back a container that holds it finds no change.
    if (crossed_) remember(tuple, value);
    return tuple;
  }
  if (py::object array = array_object(value)) {
    remember(array, value);
    return array;
  }
  if (value.is(Kind::Object)) {
    if (is_generator(value)) return owned(torch_object(value));
    const runtime::Object& object = value.as_object();
    if (const Value* own = runtime::own_tensor_of(value);
        own != nullptr && !classes_.python_for(*object.type))
      return to_python(*own);
    if (object.origin != nullptr)
      return py::reinterpret_borrow<py::object>(static_cast<PyObject*>(object.origin.get()));
    if (object.type->form == Form::Handle || object.type->form == Form::Enum) {
      if (py::object paired = classes_.python_for(*object.type)) return paired;
      if (object.type->form == Form::Enum) {
        const py::object plain = to_python(runtime::value_of_member(value));
        return marks_members_ ? stand_ins().attr("member")(object.type->name, plain) : plain;
      }
      return stand_ins().attr("handle")(object.type->name);
    }
  }
  if (value.is(Kind::Set) && value.as_dict().type != nullptr) {
    return owned(PyFrozenSet_New(to_python(Value::of_tuple(value.as_dict().keys())).ptr()));
  }
  py::object object = empty_object_for(value);
  const size_t index = remember(object, value);
  fill_object(object, value);
  if (crossed_) memo_->pairs[index].agreed = content_of(value);
  if (const Value* attributes = runtime::attributes_in(value);
      attributes != nullptr && attributes->is(Kind::Object))
    give_attributes(object, *attributes);
  return object;
}

void Converter::give_attributes(py::handle container, const Value& attributes) {
  const py::object own = dict_beside(container);
  if (!own) return;
  const size_t index = remember(own, attributes);
  fill_object(own, attributes);
  if (crossed_) memo_->pairs[index].agreed = content_of(attributes);
}

py::object Converter::state_to_python(const Value& value) {
  // A slot's own type says that its value is a member, but nothing does so for what a container holds.
  marks_members_ = !value.is(Kind::Object) || value.as_object().type->form != Form::Enum;
  const auto unmark = c10::make_scope_exit([&] { marks_members_ = false; });
  return to_python(value);
}

py::object Converter::tuple_to_python(const Value& value) {
  const runtime::Sequence& source = value.as_sequence();
  py::object items = owned(PyTuple_New(std::ssize(source.items)));
  for (Py_ssize_t index = 0; const Value& item : source.items) {
    PyTuple_SET_ITEM(items.ptr(), index++, to_python(item).release().ptr());
  }
  if (value.is(Kind::Slice)) return py::handle(reinterpret_cast<PyObject*>(&PySlice_Type))(*items);
  if (source.type == nullptr) return items;
  py::object type = classes_.python_for(*source.type);
  if (type && source.type->name.starts_with("torch.") && !py::hasattr(type, "_make")) return type(items);
  if (!type && source.type->fields.size() != source.items.size()) return items;
  if (!type) {
    py::list fields;
    for (const std::string& field : source.type->fields) fields.append(field);
    type = stand_ins().attr("named_tuple")(runtime::type_name(value), py::tuple(fields));
  }
  return blank_instance(type, py::make_tuple(items));
}

py::object Converter::empty_object_for(const Value& value) {
  const ir::Class* type = runtime::class_of(value);
  if (value.is(Kind::Set)) return owned(PySet_New(nullptr));
  if (type == nullptr) return owned(value.is(Kind::List) ? PyList_New(0) : PyDict_New());
  py::object python = classes_.python_for(*type);
  if (runtime::is_deque(value)) {
    const int64_t bound = value.as_sequence().max_length;
    const py::object deque = blank_instance(python ? python : collection("deque"));
    collection("deque").attr("__init__")(deque, py::tuple(),
                                         bound < 0 ? py::none() : py::object(py::int_(bound)));
    return deque;
  }
  if (type->form == Form::Exception) {
    for (auto base = type->bases.begin(); !python && base != type->bases.end(); ++base)
      python = standard_class(*base);
    return blank_instance(python ? py::handle(python) : PyExc_Exception);
  }
  const Value* body = value.is(Kind::Object) ? value.as_object().find(runtime::kBodyField) : nullptr;
  if (python) return body != nullptr ? tensor_from_body(python, to_python(*body)) : blank_instance(python);
  if (py::object dict = value.is(Kind::Dict) ? empty_dict_with_factory(*type) : py::object()) return dict;
  if (!value.is(Kind::Object) && ir::brings_attributes(type))
    return stand_ins().attr("container")(type->name, value.is(Kind::List))();
  if (value.is(Kind::List)) return py::list();
  py::object record = stand_ins().attr("Record")();
  if (value.is(Kind::Object)) record.attr("original_class_") = type->name;
  return record;
}

void Converter::fill_object(py::handle object, const Value& value) {
  if (value.is(Kind::Object) && !PyDict_Check(object.ptr()))
    return fill_attributes(object, value.as_object());
  py::list content;
  for (const Value& item : content_of(value)) content.append(to_python(item));
  if (PyList_Check(object.ptr()))
    return check(PyList_SetSlice(object.ptr(), 0, PY_SSIZE_T_MAX, content.ptr()));
  if (py::len(object) > 0) object.attr("clear")();
  if (value.is(Kind::List)) {
    object.attr("extend")(content);
    return;
  }
  for (size_t index = 0; index < content.size(); index += 2) {
    PyObject* key = content[index].ptr();
    check(value.is(Kind::Set) ? PySet_Add(object.ptr(), key)
                              : PyObject_SetItem(object.ptr(), key, content[index + 1].ptr()));
  }
}

/// Stores past any `__setattr__` or property, whose work the compiled code has already done.
void Converter::fill_attributes(py::handle object, const runtime::Object& source) {
  const auto store = [&](py::handle name, PyObject* item) {
    const py::object member =
        py::getattr(reinterpret_cast<PyObject*>(Py_TYPE(object.ptr())), name, py::none());
    if (Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type) != 0 ||
        Py_IS_TYPE(member.ptr(), &PyGetSetDescr_Type) != 0) {
      return check(PyObject_GenericSetAttr(object.ptr(), name.ptr(), item));
    }
    const py::object own = owned(PyObject_GenericGetDict(object.ptr(), nullptr));
    check(item != nullptr ? PyDict_SetItem(own.ptr(), name.ptr(), item)
                          : PyDict_DelItem(own.ptr(), name.ptr()));
  };
  for (const auto& [name, item] : attributes_of(object)) {
    const auto field = name.cast<std::string>();
    if (source.find(field) == nullptr && (field != "args" || source.type->form != Form::Exception))
      store(name, nullptr);
  }
  for (const auto& [name, field] : source.fields) {
    if (name != runtime::kBodyField) store(py::str(name), to_python(field).ptr());
  }
}

void Converter::write_back_changes() {
  // By index, since converting a new item adds a pair.
  for (size_t index = 0; index < memo_->pairs.size(); ++index) {
    Pair& pair = memo_->pairs[index];
    if (!pair.agreed) continue;
    std::vector<Value> content = content_of(pair.value);
    if (std::ranges::equal(content, *pair.agreed, &Value::same_as)) continue;
    pair.agreed = std::move(content);
    fill_object(py::object(pair.object), Value(pair.value));
  }
}

}  // namespace rushlight::bindings
