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
using runtime::ClassRef;
using runtime::Kind;
using runtime::Value;

[[noreturn]] void reject(py::handle object, const std::string& why) {
  throw runtime::ContractError("compiled code cannot take this " +
                               std::string(Py_TYPE(object.ptr())->tp_name) + ": " + why);
}

bool is_instance(py::handle object, const char* module, const char* type) {
  return py::isinstance(object, py::module_::import(module).attr(type));
}

Value int_value(py::handle object) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) runtime::raise_int_overflow();
  return Value::of_int(number);
}

Value str_value(py::handle object) {
  Py_ssize_t size = 0;
  if (const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size))
    return Value::of_str({text, static_cast<size_t>(size)});
  PyErr_Clear();
  return Value::of_str(
      owned(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogatepass")).cast<std::string>());
}

/// Numbers and strs, subclasses included: NumPy's float64 is one.
std::optional<Value> scalar_value(py::handle object) {
  PyObject* raw = object.ptr();
  if (raw == Py_None) return Value();
  if (PyBool_Check(raw)) return Value::of_bool(raw == Py_True);
  if (PyLong_Check(raw)) return int_value(object);
  if (PyFloat_Check(raw)) return Value::of_float(PyFloat_AS_DOUBLE(raw));
  if (PyUnicode_Check(raw)) return str_value(object);
  if (PyComplex_Check(raw))
    return Value::of_complex({PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw)});
  if (raw == Py_Ellipsis) return Value::of(Kind::Ellipsis);
  return std::nullopt;
}

bool is_exact_scalar(PyObject* raw) {
  return raw == Py_None || PyBool_Check(raw) || PyLong_CheckExact(raw) || PyFloat_CheckExact(raw) ||
         PyUnicode_CheckExact(raw);
}

/// Whether a class outside the standard library changes how this container is read or written.
bool overrides_items(py::handle type) {
  for (const py::handle base : type.attr("__mro__")) {
    const auto module = py::str(base.attr("__module__")).cast<std::string>();
    if (module == "builtins" || module == "collections" || module == "torch") continue;
    for (const char* method :
         {"__getitem__", "__setitem__", "__missing__", "__contains__", "__iter__", "__len__"}) {
      if (base.attr("__dict__").contains(method)) return true;
    }
  }
  return false;
}

/// The class of the program that a stand-in was made from. Null for any other object.
ClassRef original_class(py::handle object, Form form, const Classes& classes) {
  if (!is_instance(object, "rushlight._common.stand_ins",
                   form == Form::Instance ? "Record"
                   : form == Form::Enum   ? "Member"
                                          : "Handle"))
    return nullptr;
  const auto name = py::getattr(object, "original_class_", py::str()).cast<std::string>();
  return classes.unpaired(form, [&](const ir::Class& type) { return type.name == name; });
}

const Classes& no_classes() {
  static const auto* const classes = new Classes();
  return *classes;
}

}  // namespace

Converter::Converter() : classes_(no_classes()) {}

py::object dict_beside(py::handle container) {
  auto own = py::reinterpret_steal<py::object>(PyObject_GenericGetDict(container.ptr(), nullptr));
  PyErr_Clear();
  return own.is(container) ? py::object() : own;
}

py::dict attributes_of(py::handle object) {
  py::dict attributes;
  for (const py::handle type :
       py::handle(reinterpret_cast<PyObject*>(Py_TYPE(object.ptr()))).attr("__mro__")) {
    if (PyType_HasFeature(reinterpret_cast<PyTypeObject*>(type.ptr()), Py_TPFLAGS_HEAPTYPE) == 0) continue;
    if (!type.attr("__dict__").contains("__slots__")) continue;
    for (const py::handle member : type.attr("__dict__").attr("values")()) {
      if (Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type) == 0) continue;
      const py::object name = member.attr("__name__");
      if (py::hasattr(object, name)) attributes[name] = object.attr(name);
    }
  }
  if (PyObject* own = PyObject_GenericGetDict(object.ptr(), nullptr)) {
    attributes.attr("update")(owned(own));
  } else {
    PyErr_Clear();
  }
  if (PyExceptionInstance_Check(object.ptr())) attributes["args"] = object.attr("args");
  return attributes;
}

std::vector<Value> content_of(const Value& container) {
  if (container.is(Kind::List)) return container.as_sequence().items;
  std::vector<Value> content;
  if (container.is(Kind::Object)) {
    for (const auto& [name, field] : container.as_object().fields)
      content.insert(content.end(), {Value::of_str(name), field});
  } else {
    for (const auto& [key, item] : container.as_dict().items()) content.insert(content.end(), {key, item});
  }
  return content;
}

size_t Converter::remember(py::handle object, const Value& value) {
  if (!memo_) memo_.emplace();
  const size_t index = memo_->pairs.size();
  memo_->pairs.push_back({py::reinterpret_borrow<py::object>(object), value, std::nullopt});
  memo_->by_object.emplace(object.ptr(), index);
  memo_->by_value.emplace(value.identity(), index);
  return index;
}

Value Converter::to_value(py::handle object, ir::Type expected) {
  if (is_plain_tensor(object.ptr())) return tensor_value(object.ptr());
  if (!is_exact_scalar(object.ptr())) return container_to_value(object, expected);
  Value value = *scalar_value(object);
  if (value.is(expected)) return value;
  return member_for(object, expected).value_or(value);
}

/// The member of an enum that a loaded file knows only by its value.
std::optional<Value> Converter::member_for(py::handle object, ir::Type expected) {
  if (!expected.may_be(Kind::Object)) return std::nullopt;
  const Value value = to_value(object);
  const ClassRef member = classes_.unpaired(
      Form::Enum, [&](const ir::Class& type) { return Value::of_literal(type.value).same_as(value); });
  return member != nullptr ? std::optional(runtime::make_handle(member)) : std::nullopt;
}

bool Converter::is_function(py::handle object, ir::Type expected) const {
  PyObject* raw = object.ptr();
  const bool asked = expected.may_be(Kind::Function) && !ir::Type::any().within(expected);
  if (!asked && !open_) return false;
  const bool callable = PyCallable_Check(raw) != 0;
  if (asked && callable) return true;
  if (asked && !expected.may_be(Kind::Object)) {
    return !PyTuple_Check(raw) && !PyList_Check(raw) && !PyDict_Check(raw) && !PyAnySet_Check(raw) &&
           !PySlice_Check(raw) && !is_tensor(raw) && !scalar_value(object) &&
           !is_instance(object, "collections", "deque") && !is_instance(object, "enum", "Enum");
  }
  return open_ && callable && classes_.handle_for(object) == nullptr &&
         classes_.class_for(py::type::handle_of(object)) == nullptr;
}

Value Converter::remember_function(py::handle object) {
  if (link_ == nullptr) link_ = std::make_shared<Converter*>(this);
  Value function = function_value(object, link_);
  remember(object, function);
  return function;
}

Value Converter::container_to_value(py::handle object, ir::Type expected) {
  PyObject* raw = object.ptr();
  if (memo_) {
    if (const auto seen = memo_->by_object.find(raw); seen != memo_->by_object.end())
      return memo_->pairs[seen->second].value;
  }
  const runtime::RecursionGuard guard;
  if (!PyTuple_CheckExact(raw) && !PyList_CheckExact(raw) && !PyDict_CheckExact(raw)) {
    if (std::optional<Value> value = torch_value(raw)) return *value;
    if (std::optional<Value> generator = generator_value(raw)) {
      remember(object, *generator);
      return *generator;
    }
    if (std::optional<Value> array = array_value(object, expected, classes_)) {
      remember(object, *array);
      return *array;
    }
    if (std::optional<Value> closure = closure_in(object)) return *closure;
    if (is_function(object, expected)) return remember_function(object);
    if (ClassRef handle = classes_.handle_for(object)) return runtime::make_handle(std::move(handle));
    for (const Form form : {Form::Handle, Form::Enum}) {
      if (ClassRef handle = original_class(object, form, classes_))
        return runtime::make_handle(std::move(handle));
    }
    if (is_tensor(raw) && classes_.class_for(py::type::handle_of(object)) == nullptr)
      reject(object,
             "a subclass of Tensor can change what every operator means, and the code was not compiled for "
             "this one");
    if (PySlice_Check(raw)) {
      return Value::of_slice(to_value(object.attr("start")), to_value(object.attr("stop")),
                             to_value(object.attr("step")));
    }
    if (is_instance(object, "enum", "Enum")) {
      if (std::optional<Value> member = member_for(object.attr("value"), expected)) return *member;
      if (expected != ir::Type::any() && expected.may_be(Kind::Object))
        reject(object, "the code was not compiled for this member");
      return to_value(object.attr("value"));
    }
    if (std::optional<Value> value = scalar_value(object)) return *value;
  }
  Value value = empty_value_for(object, expected);
  const size_t index = remember(object, value);
  fill_value(value, object);
  if (value.is(ir::kMutable)) memo_->pairs[index].agreed = content_of(value);
  if (!value.is(Kind::Object) && ir::brings_attributes(runtime::class_of(value)))
    bring_attributes(value, object);
  return value;
}

/// They are paired with the `__dict__`, so that changes go back as those of any dict do.
void Converter::bring_attributes(const Value& container, py::handle object) {
  static const auto type = std::make_shared<const ir::Class>(ir::Class{.name = "<attributes>"});
  const py::object own = dict_beside(object);
  Value* attributes = runtime::attributes_in(container);
  if (!own || attributes == nullptr) return;
  *attributes = Value::of_object(c10::make_intrusive<runtime::Object>());
  attributes->as_object().type = type;
  const size_t index = remember(own, *attributes);
  fill_value(*attributes, own);
  memo_->pairs[index].agreed = content_of(*attributes);
}

Value Converter::empty_value_for(py::handle object, ir::Type expected) const {
  PyObject* raw = object.ptr();
  const py::handle type = reinterpret_cast<PyObject*>(Py_TYPE(raw));
  const bool plain =
      PyTuple_CheckExact(raw) || PyList_CheckExact(raw) || PyDict_CheckExact(raw) || PyAnySet_CheckExact(raw);
  ClassRef known = plain ? nullptr : classes_.class_for(type);
  if (ClassRef with_factory = plain ? nullptr : class_with_factory(object)) known = std::move(with_factory);
  if (!plain && known == nullptr && overrides_items(type)) reject(object, "the code was not compiled for it");
  const auto as = [&](Form form) {
    return plain || (known != nullptr && known->form == form) ? known : describe_class(type, form, classes_);
  };
  if (PyTuple_Check(raw)) return Value::of_tuple({}, as(Form::Tuple));
  if (PyList_Check(raw)) return Value::of_list({}, as(Form::List));
  if (PyAnySet_Check(raw)) {
    auto members = c10::make_intrusive<runtime::Dict>();
    if (PyFrozenSet_Check(raw)) members->type = runtime::frozenset_class();
    return Value::of_set(std::move(members));
  }
  if (PyDict_Check(raw)) {
    const auto same_fields = [&](const ir::Class& record) {
      return py::len(object) == record.fields.size() &&
             std::ranges::all_of(record.fields,
                                 [&](const std::string& field) { return object.contains(field); });
    };
    ClassRef record =
        !plain && expected.may_be(Kind::Object) ? original_class(object, Form::Instance, classes_) : nullptr;
    if (record == nullptr && !expected.may_be(Kind::Dict))
      record = classes_.unpaired(Form::Instance, same_fields);
    if (record == nullptr) {
      auto dict = c10::make_intrusive<runtime::Dict>();
      dict->type = as(Form::Dict);
      return Value::of_dict(std::move(dict));
    }
    known = record;
  } else if (PyExceptionInstance_Check(raw)) {
    known = as(Form::Exception);
  } else if (is_instance(object, "collections", "deque")) {
    Value deque = Value::of_list({}, as(Form::List));
    if (!object.attr("maxlen").is_none())
      deque.as_sequence().max_length = object.attr("maxlen").cast<int64_t>();
    return deque;
  }
  if (known == nullptr && crossed_ && py::hasattr(type, "__dataclass_fields__")) known = as(Form::Instance);
  if (known == nullptr) reject(object, "the code was not compiled for it");
  auto instance = c10::make_intrusive<runtime::Object>();
  instance->type = std::move(known);
  return Value::of_object(std::move(instance));
}

void Converter::fill_value(const Value& value, py::handle object) {
  if (value.is(runtime::kSequence)) {
    std::vector<Value>& items = value.as_sequence().items;
    items.reserve(py::len(object));
    for (const py::handle item : object) items.push_back(to_value(item));
  } else if (value.is(Kind::Set)) {
    fill_set(value.as_dict(), object);
  } else {
    const py::object source =
        PyDict_Check(object.ptr()) ? py::reinterpret_borrow<py::object>(object) : attributes_of(object);
    // Through `items`, since an OrderedDict keeps an order of its own.
    for (const py::handle pair : source.attr("items")()) {
      const py::handle key = PyTuple_GetItem(pair.ptr(), 0);
      Value item = to_value(PyTuple_GetItem(pair.ptr(), 1));
      if (value.is(Kind::Dict)) {
        value.as_dict().set(to_value(key), std::move(item));
      } else {
        value.as_object().set(key.cast<std::string>(), std::move(item));
      }
    }
    if (!is_tensor(object.ptr())) return;
    const py::object description = description_of(object);
    value.as_object().set(runtime::kBodyField,
                          description.is_none() ? tensor_value(object.ptr()) : to_value(description));
  }
}

void Converter::fill_set(runtime::Dict& set, py::handle object) {
  const auto* source = reinterpret_cast<PySetObject*>(object.ptr());
  std::vector<std::optional<Value>> places(source->mask + 1);
  std::vector<std::pair<size_t, py::object>> members;
  for (size_t place = 0; place < places.size(); ++place) {
    const setentry& entry = source->table[place];
    if (entry.key == nullptr) continue;
    places[place] = Value::of(Kind::Unbound);
    if (entry.hash != -1) members.emplace_back(place, py::reinterpret_borrow<py::object>(entry.key));
  }
  for (const auto& [place, member] : members) places[place] = to_value(member);
  set.restore_members(places);
}

}  // namespace rushlight::bindings
