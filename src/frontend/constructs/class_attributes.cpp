#include "frontend/constructs/class_attributes.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/borrowing.h"
#include "frontend/state/fresh.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// Unbound where it has none.
Val own_attribute(Context& cx, const Val& type, const Val& name) {
  if (!type.attr("__dict__").contains(name)) return unbound();
  const Val value = find_in_type(type, name);
  cx.world.guards->class_attribute(type, name, value);
  note_reached(cx, value, name_of_type(type) + "." + text_of(name));
  return value;
}

/// Empty unless a class has lent this name. Else as `read_class_attribute`.
std::optional<Val> borrowed_class_attribute(Context& cx, const Val& type, const Val& name) {
  if (cx.borrowed.empty()) return std::nullopt;
  const Vals order = items_of_tuple(borrow(as_type(type)->tp_mro));
  if (std::ranges::none_of(order, [&](const Val& base) { return find_borrowed(cx, base, name) != nullptr; }))
    return std::nullopt;
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == order.size()) return unbound();
    const Borrowed* place = find_borrowed(cx, order[i], name);
    Val own = place != nullptr ? read_borrowed(cx, *place) : own_attribute(cx, order[i], name);
    return choose(cx, has_kind(cx, own, Kind::Unbound), [&] { return from(i + 1); }, [&] { return own; });
  };
  const Val value = from(0);
  if (value.is(unbound())) return Val();
  branch(cx, has_kind(cx, value, Kind::Unbound), [&] {
    refuse(cx, "whether the class has '" + text_of(name) + "' depends on the data", "Give it a default");
  });
  return if_alive(cx, value);
}

bool belongs_to_tensor(const Val& descriptor) {
  const Val owner = py::getattr(descriptor, "__objclass__", py::none());
  return PyType_Check(owner.ptr()) && as_type(owner) != &PyBaseObject_Type && derives(known().tensor, owner);
}

}  // namespace

void set_class_attribute(Context& cx, const Val& type, const Val& name, const Val& value) {
  if (PyType_HasFeature(as_type(type), Py_TPFLAGS_IMMUTABLETYPE))
    raise_error(cx, PyExc_TypeError, "cannot set '" + text_of(name) + "' attribute of an immutable type");
  const auto is_function = [](const Val& one) { return class_of(one).is(borrow(&PyFunction_Type)); };
  if (text_of(name).starts_with("__") || (value && std::ranges::any_of(options_of(value), is_function)))
    refuse(cx, "this replaces a method of a class", "Do it outside the compiled code");
  cx.world.guards->class_attribute(type, name, find_in_type(type, name));
  Borrowed* place = find_borrowed(cx, type, name);
  if (place == nullptr) place = &borrow_place(cx, type, name, own_attribute(cx, type, name));
  place->changed_in = cx.callbacks;
  if (!value) {
    branch(cx, has_kind(cx, read_unboxed(cx, place->cell), Kind::Unbound), [&] {
      raise_error(cx, PyExc_AttributeError, "type object has no attribute '" + text_of(name) + "'");
    });
    if_alive(cx, {});
  }
  cx.flow.write(place->cell, value ? value : unbound());
}

Val read_class_attribute(Context& cx, const Val& type, const Val& name) {
  Val value = find_in_type(type, name);
  cx.world.guards->class_attribute(type, name, value);
  if (const std::optional<Val> borrowed = borrowed_class_attribute(cx, type, name)) return *borrowed;
  if (value && !cx.world.paths.contains(value.ptr()))
    note_reached(cx, value, name_of_type(type) + "." + text_of(name));
  return value;
}

Val python_method(Context& cx, const Val& object, const std::string& name) {
  const Val type = class_of(object);
  if (is_array_class(type)) return array_method(name);
  if (!type || PyType_HasFeature(as_type(type), Py_TPFLAGS_IMMUTABLETYPE) || kind_for(type) == Kind::Tensor)
    return {};
  Val method = read_class_attribute(cx, type, intern(name));
  if (token_of(object) == nullptr && find_fresh(cx, object) == nullptr && !PyType_Check(object.ptr()))
    attributes_of_existing(cx, object);
  // As in `__getattr__ = dict.__getitem__`.
  const bool borrowed =
      method &&
      (Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type) || Py_IS_TYPE(method.ptr(), &PyWrapperDescr_Type)) &&
      text_of(method.attr("__name__")) != name && kinds_of(object) != Kind::Object;
  return borrowed || is_inherited_from_tensor(type, method) || (method && PyFunction_Check(method.ptr()))
             ? method
             : Val();
}

bool has_missing_hook(Context& cx, const Val& container) {
  const Val type = kinds_of(container) == Kind::Dict ? class_of(container) : Val();
  return type && read_class_attribute(cx, type, intern("__missing__"));
}

Val array_method(const std::string& name) {
  return borrow(PyDict_GetItemString(restated("numpy_arrays", "SPECIAL_METHODS").ptr(), name.c_str()));
}

bool is_inherited_from_tensor(const Val& type, const Val& method) {
  return method && is_tensor_subclass(type) && belongs_to_tensor(method);
}

}  // namespace rushlight::frontend
