#include "frontend/constructs/attributes.h"

#include <algorithm>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/exception_links.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/staged_attributes.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/constructs/variables.h"
#include "frontend/control/branches.h"
#include "frontend/control/catching.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/borrowing.h"
#include "frontend/state/container_attributes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/locations.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

bool is_data_descriptor(const Val& attribute) {
  return attribute && Py_TYPE(attribute.ptr())->tp_descr_set != nullptr;
}

bool is_slot_member(const Val& attribute) {
  return attribute && Py_TYPE(attribute.ptr()) == &PyMemberDescr_Type &&
         !PyType_HasFeature(PyDescr_TYPE(attribute.ptr()), Py_TPFLAGS_IMMUTABLETYPE);
}

[[noreturn]] void raise_missing(Context& cx, const Val& object, const Val& name) {
  const Val numpy = numpy_class(cx, object);
  const Val type = numpy ? numpy : class_of(object);
  if (numpy ? py::hasattr(numpy, name)
            : type && known().objects.attr("restatement_lacks")(type, name).cast<bool>()) {
    refuse(cx,
           "the attribute '" + text_of(name) + "' of this " + name_of_type(type) + " exists only in Python",
           "Read it outside the compiled code");
  }
  const std::string owner = PyModule_Check(object.ptr()) || PyType_Check(object.ptr()) ? describe(object)
                            : type ? "'" + name_of_type(type) + "' object"
                                   : "this object";
  raise_error(cx, PyExc_AttributeError, owner + " has no attribute '" + text_of(name) + "'");
}

/// Runs a getter that is written in C.
Val get_natively(Context& cx, const Val& descriptor, const Val& object, const Val& type) {
  const Val getter = descriptor.attr("__get__");
  const bool settled = object.is_none() || find_fresh(cx, object) != nullptr || PyType_Check(object.ptr()) ||
                       known().objects.attr("is_immutable")(object).cast<bool>();
  Val value = try_natively(cx, [&] {
    return settled ? getter(object, type) : read_setting(cx, getter, tuple_from({object, type}));
  });
  if (!value) raise_missing(cx, object, descriptor.attr("__name__"));
  if (is_lasting(cx, object) && Py_REFCNT(value.ptr()) > 1) note_reached(cx, value, describe(value));
  return settle(cx, adopt(cx, std::move(value)));
}

Val get_own_attribute(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  if (as<Staged>(object) != nullptr && !attributes_beside(cx, object))
    return get_field(cx, object, name, missing);
  const Val dict = attributes_of(cx, object);
  if (!dict) return missing();
  if (find_fresh(cx, dict) != nullptr) entries_of(cx, dict);
  const Val value = find_fresh(cx, dict) != nullptr ? borrow(PyDict_GetItem(dict.ptr(), name.ptr()))
                                                    : read_item(cx, dict, name);
  if (!value) return missing();
  return choose(cx, has_kind(cx, settle(cx, value), Kind::Unbound), missing,
                [&] { return settle(cx, value); });
}

Val get_from_class(Context& cx, const Val& type, const Val& name, const Computation& missing) {
  if (!cx.borrowed.empty() && text_of(name) == "__dict__") require_unborrowed(cx, type);
  const Val meta = read_class_attribute(cx, type_of(type), name);
  if (is_data_descriptor(meta)) return bind_descriptor(cx, meta, type, type_of(type));
  if (const Val own = read_class_attribute(cx, type, name)) return bind_descriptor(cx, own, py::none(), type);
  return meta ? bind_descriptor(cx, meta, type, type_of(type)) : missing();
}

Val get_from_super(Context& cx, const Super& super, const Val& name, const Computation& missing) {
  if (as_choice(super.self) != nullptr) {
    return dispatch_choice(cx, super.self, [&](const Val& one) {
      Super narrowed = super;
      narrowed.self = one;
      return get_from_super(cx, narrowed, name, missing);
    });
  }
  const bool through_class = PyType_Check(super.self.ptr()) && derives(super.self, super.after);
  const Val type = through_class ? super.self : class_of(super.self);
  const Vals order = items_of_tuple(borrow(as_type(type ? type : super.after)->tp_mro));
  for (auto base = std::ranges::find_if(order, [&](const Val& one) { return one.is(super.after); });
       base != order.end();) {
    if (++base == order.end()) break;
    if (!base->attr("__dict__").contains(name)) continue;
    return bind_descriptor(cx, read_class_attribute(cx, *base, name), through_class ? py::none() : super.self,
                           order[0]);
  }
  return missing();
}

Val get_from_token(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  const std::string text = text_of(name);
  if (const Super* super = as<Super>(object)) return get_from_super(cx, *super, name, missing);
  if (const StagedType* type = as<StagedType>(object);
      type != nullptr && (text == "__name__" || text == "__qualname__")) {
    return name_of_class(cx, type->value);
  }
  if (const Closure* closure = as<Closure>(object)) {
    if (closure->attributes && closure->attributes->contains(name.ptr())) {
      const Val own = read_variable(cx, closure->attributes->at(name.ptr()));
      return choose(cx, has_kind(cx, own, Kind::Unbound), missing, [&] { return settle(cx, own); });
    }
    if (text == "__name__") return py::str(closure->code->name);
    if (!find_in_type(class_of(object), name)) return missing();
  }
  if (const Range* range = as<Range>(object);
      range != nullptr && (text == "start" || text == "stop" || text == "step")) {
    return text == "start" ? range->start : text == "stop" ? range->stop : range->step;
  }
  if (as<Generator>(object) != nullptr) {
    if (!find_in_type(class_of(object), name)) return missing();
    if (text == "__class__") return class_of(object);
    const Val method = find_in_type(borrow(&PyGen_Type), name);
    if (method && PyCallable_Check(method.ptr()) != 0)
      return checked(PyMethod_New(method.ptr(), object.ptr()));
  }
  refuse(cx, "the attribute '" + text + "' of this object exists only in Python",
         "Read it outside the compiled code");
}

Val get_from_instance(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  if (Val found = numpy_attribute(cx, object, name)) return found;
  const Val type = class_of(object);
  if (as<Staged>(object) != nullptr && !is_custom(type))
    return get_builtin_attribute(cx, object, name, missing);
  if (token_of(object) != nullptr && as<Staged>(object) == nullptr)
    return get_from_token(cx, object, name, missing);
  if (has_type(object, known().thread_local_data) && text_of(name) == "__dict__")
    return attributes_of(cx, object);
  const Val attribute = read_class_attribute(cx, type, name);
  if (is_data_descriptor(attribute) &&
      !(is_slot_member(attribute) && (find_fresh(cx, object) != nullptr || as<Staged>(object) != nullptr))) {
    return bind_descriptor(cx, attribute, object, type);
  }
  return get_own_attribute(cx, object, name, [&] {
    return attribute && !is_slot_member(attribute) ? bind_descriptor(cx, attribute, object, type) : missing();
  });
}

Val get_plain(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  if (PyType_Check(object.ptr())) return get_from_class(cx, object, name, missing);
  if (is_link(object, name)) return get_link(cx, object, name);
  const Computation plain = [&] { return get_from_instance(cx, object, name, missing); };
  const Vals owners = owners_of_member(cx, object, name);
  if (owners.empty() || text_of(name) == "args" || text_of(name).starts_with('_')) return plain();
  return choose(
      cx, is_instance(cx, object, tuple_from(owners)), [&] { return get_member(cx, object, name); }, plain);
}

/// Evaluates `lookup`, and `missing` where that raises an AttributeError at compile time.
Val unless_attribute_error(Context& cx, const Computation& lookup, const Computation& missing) {
  // The error is expected here.
  const Scoped doubtful(cx.doubtful, cx.doubtful);
  return if_alive(cx, with_label(cx, [&](Label& found) {
                    const Val error =
                        if_alive(cx, catch_exception(cx, [&] { cx.flow.jump(found, lookup()); }, false));
                    branch(
                        cx, is_instance(cx, error, borrow(PyExc_AttributeError)),
                        [&] { cx.flow.jump(found, missing()); }, [&] { raise_value(cx, error); });
                  }));
}

Val get(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  const Computation hook = [&]() -> Val {
    if (const Val method = python_method(cx, object, "__getattr__"))
      return call(cx, method, {{object, name}});
    if (PyModule_Check(object.ptr()) && read_item(cx, attributes_of(cx, object), intern("__getattr__"))) {
      // A module's own hook imports on demand, which is no part of the computation.
      const Val value = try_natively(cx, [&] { return checked(PyObject_GetAttr(object.ptr(), name.ptr())); });
      note_reached(cx, value, path_of(cx, object) + "." + text_of(name));
      return value;
    }
    if (PyMethod_Check(object.ptr())) return get(cx, object.attr("__func__"), name, missing);
    return missing();
  };
  if (const Val method = python_method(cx, object, "__getattribute__")) {
    return unless_attribute_error(cx, [&] { return call(cx, method, {{object, name}}); }, hook);
  }
  const Val type = python_method(cx, object, "__getattr__") ? class_of(object) : Val();
  // A property that raises AttributeError falls back on `__getattr__` too.
  if (type && is_data_descriptor(find_in_type(type, name))) {
    return unless_attribute_error(cx, [&] { return get_plain(cx, object, name, missing); }, hook);
  }
  return get_plain(cx, object, name, hook);
}

/// As `get_attribute`, without the names that torch has dropped.
Val get_present(Context& cx, const Val& object, const Val& name) {
  return get(cx, object, name, [&]() -> Val { raise_missing(cx, object, name); });
}

/// Old code may name a function that this version of torch no longer has in that module.
Val get_dropped(Context& cx, const Val& object, const Val& name) {
  const Val successor =
      PyModule_Check(object.ptr()) ? known().prelude.attr("successor_of")(object, name) : py::none();
  if (successor.is_none()) raise_missing(cx, object, name);
  note_reached(cx, successor, describe(successor));
  return successor;
}

void set_through_descriptor(Context& cx, const Val& descriptor, const Val& object, const Val& name,
                            const Val& value) {
  Vals arguments = {object};
  if (value) arguments.push_back(value);
  if (const Val method = python_method(cx, descriptor, value ? "__set__" : "__delete__")) {
    call(cx, method, Arguments{arguments}.with_first(descriptor));
  } else if (has_type(descriptor, borrow(&PyProperty_Type))) {
    const Val setter = descriptor.attr(value ? "fset" : "fdel");
    if (setter.is_none())
      raise_error(cx, PyExc_AttributeError, "property '" + text_of(name) + "' cannot be set or deleted");
    call(cx, setter, {arguments});
  } else if (PyTuple_Check(object.ptr())) {
    raise_error(cx, PyExc_AttributeError, "can't set attribute");
  } else {
    refuse(cx, "the attribute '" + text_of(name) + "' is kept where compiled code cannot write it",
           "Keep it in an ordinary attribute, of a class without __slots__");
  }
}

}  // namespace

Val bind_descriptor(Context& cx, const Val& attribute, const Val& object, const Val& type) {
  const PyTypeObject* sort = Py_TYPE(attribute.ptr());
  if (sort->tp_descr_get == nullptr) return settle(cx, attribute);
  if (const Val method = python_method(cx, attribute, "__get__"))
    return call(cx, method, {{attribute, object, type}});
  const bool is_static = has_type(attribute, borrow(&PyStaticMethod_Type));
  if (is_static || has_type(attribute, borrow(&PyClassMethod_Type))) {
    const Val function = attribute.attr("__func__");
    note_reached(cx, function, describe(function));
    return is_static ? function : checked(PyMethod_New(function.ptr(), type.ptr()));
  }
  if (sort == &PyClassMethodDescr_Type) return attribute.attr("__get__")(py::none(), type);
  if (object.is_none() && !type.is(type_of(object))) return attribute;
  if (has_type(attribute, borrow(&PyProperty_Type))) return call(cx, attribute.attr("fget"), {{object}});
  if (sort->tp_descr_set == nullptr && PyCallable_Check(attribute.ptr()) != 0) {
    return checked(PyMethod_New(attribute.ptr(), object.ptr()));
  }
  const Val name = py::getattr(attribute, "__name__", py::none());
  if (name.equal(py::str("__class__"))) return type;
  if (const Val beside = name.equal(py::str("__dict__")) ? attributes_beside(cx, object) : Val())
    return beside;
  if (Val property = get_subclass_property(cx, attribute, object)) return property;
  if (as<Staged>(object) != nullptr) return get_through_descriptor(cx, attribute, object, type);
  if (name.equal(py::str("__dict__")) && !PyType_Check(object.ptr())) return attributes_of(cx, object);
  return get_natively(cx, attribute, object, type);
}

Val get_attribute(Context& cx, const Val& object, const Val& name) {
  return dispatch(cx, object, [&](const Val& one) {
    return get(cx, one, name, [&] { return get_dropped(cx, one, name); });
  });
}

Val get_attribute_or(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  return dispatch(cx, object, [&](const Val& one) {
    if (as<Staged>(one) != nullptr && !is_custom(class_of(one))) {
      return choose(
          cx, has_builtin_attribute(cx, one, name), [&] { return get_attribute(cx, settle(cx, one), name); },
          missing);
    }
    return unless_attribute_error(cx, [&] { return get_present(cx, one, name); }, missing);
  });
}

Val has_attribute(Context& cx, const Val& object, const Val& name) {
  return dispatch(cx, object, [&](const Val& one) {
    const Val real = class_stood_for(cx, one);
    if (real && as_type(real)->tp_dictoffset == 0 && !is_in_prelude(cx))
      return Val(py::bool_(bool(find_in_type(real, name))));
    if (as<Staged>(one) != nullptr && !is_custom(class_of(one))) return has_builtin_attribute(cx, one, name);
    const Computation lookup = [&] {
      get_present(cx, one, name);
      return py::bool_(true);
    };
    return unless_attribute_error(cx, lookup, [] { return py::bool_(false); });
  });
}

Val get_plain_attribute(Context& cx, const Val& object, const Val& name) {
  if (as_choice(object) != nullptr)
    return dispatch_choice(cx, object, [&](const Val& one) { return get_plain_attribute(cx, one, name); });
  return get_plain(cx, object, name, [&]() -> Val { raise_missing(cx, object, name); });
}

void set_plain_attribute(Context& cx, const Val& object, const Val& name, const Val& value) {
  if (as_choice(object) != nullptr)
    return for_option(cx, object, [&](const Val& one) { set_plain_attribute(cx, one, name, value); });
  if (is_link(object, name)) return set_link(cx, object, name, value);
  const Val type = class_of(object);
  const bool staged = as<Staged>(object) != nullptr;
  if (staged && !is_custom(type)) return set_field(cx, object, name, value);
  // A function that exists at run time stands for every one made at its site.
  if (const Closure* closure = as<Closure>(object);
      closure != nullptr && closure->attributes && !closure->site->runtime) {
    if (const std::string text = text_of(name); text.ends_with("defaults__") || text == "__code__")
      refuse(cx, "this sets " + text + " of a function", "Write it in the function's definition");
    Cell*& cell = (*closure->attributes)[name.ptr()];
    cx.knowledge.keep(name);
    if (cell == nullptr) cell = cx.flow.make_cell({.value = unbound(), .birth = closure->birth});
    return cx.flow.write(cell, value ? value : unbound());
  }
  if (PyType_Check(object.ptr())) return set_class_attribute(cx, object, name, value);
  if (token_of(object) != nullptr && !staged) {
    refuse(cx, "this sets an attribute of a function or an iterator",
           "Keep '" + text_of(name) + "' on a module instead");
  }
  const Val attribute = read_class_attribute(cx, type, name);
  if (is_data_descriptor(attribute) &&
      !(is_slot_member(attribute) && (staged || find_fresh(cx, object) != nullptr))) {
    return set_through_descriptor(cx, attribute, object, name, value);
  }
  if (staged && !attributes_beside(cx, object)) return set_field(cx, object, name, value);
  const Val dict = attributes_of(cx, object);
  if (!dict) raise_missing(cx, object, name);
  if (!value) get_own_attribute(cx, object, name, [&]() -> Val { raise_missing(cx, object, name); });
  set_builtin_item(cx, dict, name, value);
}

void set_attribute(Context& cx, const Val& object, const Val& name, const Val& value) {
  dispatch(cx, object, [&](const Val& one) {
    if (const Val method = python_method(cx, one, value ? "__setattr__" : "__delattr__")) {
      call(cx, method, {value ? Vals{one, name, value} : Vals{one, name}});
    } else {
      set_plain_attribute(cx, one, name, value);
    }
    return Val();
  });
}

}  // namespace rushlight::frontend
