#include "frontend/constructs/builtin_intrinsics.h"

#include "frontend/constructs/attribute_names.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/formatting.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/names.h"
#include "frontend/constructs/numpy_operators.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/refusals.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

Val getattr(Context& cx, const Val& object, const Val& given, const Optional& fallback) {
  return with_name(cx, object, given, [&](const Val& name) {
    return fallback ? get_attribute_or(cx, object, name, [&]() -> Val { return fallback; })
                    : get_attribute(cx, object, name);
  });
}

Val hasattr(Context& cx, const Val& object, const Val& given) {
  return with_name(cx, object, given, [&](const Val& name) { return has_attribute(cx, object, name); });
}

/// Without a value, deletes.
template <auto kSetter>
Val setattr(Context& cx, const Val& object, const Val& given, const Optional& value) {
  return with_name(cx, object, given, [&](const Val& name) {
    kSetter(cx, object, name, value);
    return py::none();
  });
}

Val getattribute(Context& cx, const Val& object, const Val& given) {
  return with_name(cx, object, given, [&](const Val& name) { return get_plain_attribute(cx, object, name); });
}

Val super(Context& cx, const Optional& after, const Optional& self) {
  const Frame& frame = *cx.frame;
  if (!self && frame.code->positional == 0) raise_error(cx, PyExc_RuntimeError, "super(): no arguments");
  Super token;
  token.after = self ? Val(after) : load_name(cx, intern("__class__"));
  token.self = self ? Val(self) : load_name(cx, frame.code->parameters[0]);
  if (!PyType_Check(token.after.ptr())) raise_error(cx, PyExc_TypeError, "super() argument 1 must be a type");
  return wrap(std::move(token));
}

Val range(Context& cx, const Val& first, const Optional& second, const Optional& third) {
  Vals bounds;
  for (const Val& bound : Vals{first, second, third}) {
    if (bound)
      bounds.push_back(kinds_of(bound) == Kind::Int ? bound
                                                    : call(cx, known().operators.attr("index"), {{bound}}));
  }
  if (Val known_range = call_natively(cx, borrow(&PyRange_Type), {bounds})) return known_range;
  if (!second) bounds.insert(bounds.begin(), py::int_(0));
  if (!third) bounds.push_back(py::int_(1));
  const auto [start, stop, step] = unpacked<3>(bounds);
  branch(cx, compare(cx, ir::Op::Eq, step, py::int_(0)),
         [&] { raise_error(cx, PyExc_ValueError, "range() arg 3 must not be zero"); });
  return make_range(start, stop, step);
}

Val slice(Context& /*cx*/, const Val& first, const Optional& stop, const Optional& step) {
  return checked(stop ? PySlice_New(first.ptr(), stop.ptr(), step.ptr())
                      : PySlice_New(nullptr, first.ptr(), nullptr));
}

/// Only of what outlasts the call, since one object that is made here may stand for many.
Val id(Context& cx, const Val& object) {
  const Staged* staged = as<Staged>(object);
  if (staged != nullptr ? !staged->pin : !is_lasting(cx, object))
    refuse(cx, "id() is known only for a module, a parameter or a global object", "Compare with `is`");
  return checked(PyLong_FromVoidPtr(staged != nullptr ? staged->pin().ptr() : object.ptr()));
}

Val callable(Context& cx, const Val& object) {
  return dispatch(cx, object, [&](const Val& one) -> Val {
    if (token_of(one) == nullptr) return py::bool_(PyCallable_Check(one.ptr()) != 0);
    const Val type = class_of(one);
    return type                         ? py::bool_(as_type(type)->tp_call != nullptr)
           : as<Staged>(one) != nullptr ? has_kind(cx, one, Kind::Function)
                                        : py::bool_(true);
  });
}

Val class_of_object(Context& cx, const Val& object) {
  require_same_answer(cx, object, [](const Val&, const Val&) { return true; });
  const Consumer type = [&](const Val& one) { return type_of_value(cx, one); };
  return as_choice(object) != nullptr ? dispatch_choice(cx, object, type) : type(object);
}

template <Kind kKind>
Val convert(Context& cx, const Optional& iterable) {
  return convert_sequence(cx, iterable.or_else(py::tuple()), kKind);
}

Val to_bool(Context& cx, const Optional& value) { return value ? truth(cx, value) : py::bool_(false); }
Val str(Context& cx, const Optional& value) { return value ? to_text(cx, "str", value) : py::str(); }
Val repr(Context& cx, const Val& value) { return to_text(cx, "repr", value); }

Val format(Context& cx, const Val& value, const Optional& specification) {
  return to_text(cx, "format", value, specification.or_else(py::str()));
}

/// `types.MethodType`.
Val bind_method(Context& /*cx*/, const Val& function, const Val& self) {
  return checked(PyMethod_New(function.ptr(), self.ptr()));
}

}  // namespace

std::span<const Intrinsic> builtin_intrinsics() {
  static const Intrinsic table[] = {
      {"getattr", getattr},
      {"hasattr", hasattr},
      {"setattr", setattr<set_attribute>},
      {"set_plain_attribute", setattr<set_plain_attribute>},
      {"get_plain_attribute", getattribute},
      {"super", super},
      {"range", range},
      {"slice", slice},
      {"id", id},
      {"callable", callable},
      {"type", class_of_object},
      {"isinstance", is_instance},
      {"len", length_of},
      {"tuple", convert<Kind::Tuple>},
      {"list", convert<Kind::List>},
      {"set", convert<Kind::Set>},
      {"bool", to_bool},
      {"str", str},
      {"repr", repr},
      {"format", format},
      {"globals", globals_of},
      {"bind", bind_method},
  };
  return table;
}

}  // namespace rushlight::frontend
