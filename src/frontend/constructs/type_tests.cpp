#include "frontend/constructs/type_tests.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/numpy_operators.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/walks.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/class_table.h"
#include "frontend/state/examples.h"
#include "frontend/state/fresh.h"
#include "frontend/state/locations.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/parameters.h"
#include "frontend/state/refusals.h"
#include "frontend/values/kinds.h"
#include "ir/default_dicts.h"

namespace rushlight::frontend {
namespace {

bool is_subclass(const Val& type, const Val& base) {
  const int answer = PyObject_IsSubclass(type.ptr(), base.ptr());
  if (answer < 0) throw py::error_already_set();
  return answer == 1;
}

/// As `torch.LongTensor` is.
bool is_typed_tensor_class(const Val& type) {
  return std::string_view(Py_TYPE(type.ptr())->tp_name) == "torch.tensortype";
}

/// Whether a run-time tensor is an instance of a class that tells tensors apart.
bool is_special_tensor(Context& cx, const Staged& tensor, const Val& type) {
  if (tensor.origin && (type.is(known().parameter) || type.is(known().buffer)))
    return py::isinstance(tensor.origin, type);
  if (type.is(known().parameter) && tensor.type.new_parameter == Answer::Yes) return true;
  const bool computed = tensor.value->node != nullptr && tensor.value->node->op != ir::Op::Load &&
                        tensor.type.new_parameter != Answer::Maybe;
  const bool marker = type.is(known().parameter) || type.is(known().buffer);
  // An instance of any other subclass is an object.
  if (PyType_Check(type.ptr()) && derives(type, known().tensor) && (computed || !marker)) return false;
  refuse(cx, "whether a tensor is a " + name_of_type(type) + " is not known to compiled code",
         "Test its dtype, device or requires_grad");
}

Val is_builtin_instance(Context& cx, const Val& value, const Vals& classes) {
  const Staged& staged = *as<Staged>(value);
  if (staged.type.kinds.may_be(Kind::Tensor) && std::ranges::any_of(classes, is_typed_tensor_class))
    return call_restated(cx, "typed_tensors", "is_instance", {{value, tuple_from(classes)}});
  const auto is_parameter_class = [](const Val& type) { return type.is(known().parameter); };
  if (staged.type.new_parameter == Answer::No && std::ranges::any_of(classes, is_parameter_class)) {
    if (ir::Value* parameter = parameter_behind(cx, staged, /*only_new=*/false)) {
      Vals others = classes;
      std::erase_if(others, is_parameter_class);
      const Val otherwise = is_builtin_instance(cx, value, others);
      return choose(
          cx, otherwise, [] { return py::bool_(true); },
          [&] { return emit_test(cx, ir::Op::Is, {staged.value, parameter}); });
    }
  }
  const bool may_be_exception = std::ranges::any_of(
      staged.type.sites, [](const Site* site) { return site->kinds.is(Kind::Object) && !site->type; });
  if (staged.type.kinds.is(Kind::Function | Kind::None) && staged.type.kinds.may_be(Kind::Function)) {
    for (const Val& type : classes) {
      if (kind_for(type) != Kind::Object) continue;
      refuse(cx, "the class of a function that is passed at run time is not known", "Pass a flag beside it");
    }
  }
  ir::Type mask;
  std::vector<ir::Literal> names;
  for (const Val& type : classes) {
    for (int number = 0; number < ir::kKindCount; ++number) {
      const auto kind = static_cast<Kind>(number);
      if (!staged.type.kinds.may_be(kind) || !type_for(kind)) continue;
      const bool special =
          kind == Kind::Tensor && known().objects.attr("tells_tensors_apart")(type).cast<bool>();
      if (special ? is_special_tensor(cx, staged, type) : is_subclass(type_for(kind), type))
        mask = mask | kind;
    }
    if (!PyType_Check(type.ptr())) continue;
    const Kind kind = kind_for(type);
    if (as_type(type) == &PyBaseObject_Type || (type.ptr() == PyExc_BaseException && may_be_exception)) {
      mask = mask | Kind::Object;
    } else if (PyExceptionClass_Check(type.ptr())
                   ? may_be_exception
                   : (staged.type.kinds & (Kind::Tuple | Kind::List | Kind::Dict)).may_be(kind) &&
                         !type.is(type_for(kind))) {
      names.push_back(ir::Literal::of_str(class_name(cx, type)));
    }
  }

  const auto by_kind = [&] {
    Val fits = has_kind(cx, value, mask);
    return names.empty()
               ? fits
               : choose(
                     cx, fits, [] { return py::bool_(true); }, [&] { return has_class(cx, staged, names); });
  };
  // A frozenset has the kind of a set, and a deque that of a list, though neither derives from it.
  const auto differs = [&](const Val& type, Kind kind) {
    const bool fits = std::ranges::any_of(classes, [&](const Val& base) { return is_subclass(type, base); });
    return staged.type.kinds.may_be(kind) && fits != mask.may_be(kind);
  };
  const auto unless = [&](Kind kind, const char* name, const Computation& otherwise) {
    return choose(
        cx, has_class(cx, staged, {ir::Literal::of_str(name)}), [&] { return py::bool_(!mask.may_be(kind)); },
        otherwise);
  };
  const Computation unless_deque = [&] {
    const bool ask =
        mask.may_be(Kind::List) && may_be_deque(cx, staged.type) && differs(known().deque, Kind::List);
    return ask ? unless(Kind::List, "collections.deque", by_kind) : by_kind();
  };
  return differs(borrow(&PyFrozenSet_Type), Kind::Set) ? unless(Kind::Set, "frozenset", unless_deque)
                                                       : unless_deque();
}

}  // namespace

Val class_stood_for(Context& cx, const Val& value) {
  const Val type = class_of(value);
  if (Val real = real_view_class(type)) return real;
  if (is_in_prelude(cx)) return {};
  if (Val numpy = numpy_class(cx, value)) return numpy;
  // The evaluator binds a method that is written in C as it does any other.
  if (PyMethod_Check(value.ptr())) {
    const PyTypeObject* sort = Py_TYPE(PyMethod_GET_FUNCTION(value.ptr()));
    if (sort == &PyMethodDescr_Type) return borrow(&PyCFunction_Type);
    if (sort == &PyWrapperDescr_Type) return type_of(py::none().attr("__repr__"));
  }
  if (!type || (find_fresh(cx, value) == nullptr && as<Staged>(value) == nullptr) ||
      kinds_of(value) != Kind::Object)
    return {};
  const Val real = known().objects.attr("class_restated_by")(type);
  return real.is_none() ? Val() : real;
}

Val is_instance(Context& cx, const Val& value, const Val& classes) {
  if (const StagedType* type = as<StagedType>(classes))
    return has_exact_type(cx, value, type_of_value(cx, type->value));
  if (needs_dispatch(classes))
    return dispatch(cx, classes, [&](const Val& one) { return is_instance(cx, value, one); });
  require_same_answer(cx, value, [&](const Val& python, const Val& numpy) {
    return !is_instance(cx, python(), classes).is(is_instance(cx, numpy(), classes));
  });
  return dispatch(cx, value, [&](const Val& one) -> Val {
    if (Val answer = is_array_instance(cx, one, classes)) return answer;
    Val answer = try_natively(cx, [&]() -> Val {
      const Val view = class_stood_for(cx, one);
      if (token_of(one) == nullptr && !view) return known().builtins.attr("isinstance")(one, classes);
      const Vals flat = items_of_tuple(known().objects.attr("flatten_classes")(classes));
      const Val type = view ? view : as<StagedType>(one) != nullptr ? borrow(&PyType_Type) : class_of(one);
      if (as<Staged>(one) != nullptr &&
          (!type || kinds_of(one) == Kind::Tensor || as_type(type) == &PySet_Type))
        return is_builtin_instance(cx, one, flat);
      return py::bool_(std::ranges::any_of(flat, [&](const Val& base) { return is_subclass(type, base); }));
    });
    if (!answer)
      refuse(cx, "this test of a class depends on a run-time value in a way that only Python can follow",
             "Test for a plain class");
    return answer;
  });
}

Val has_exact_type(Context& cx, const Val& value, const Val& type) {
  if (const StagedType* other = as<StagedType>(type))
    return compare(cx, ir::Op::Eq, name_of_class(cx, value), name_of_class(cx, other->value));
  if (!PyType_Check(type.ptr())) return py::bool_(false);
  return dispatch(cx, value, [&](const Val& one) -> Val {
    if (const Val own = type_of_value(cx, one); token_of(own) == nullptr) return py::bool_(own.is(type));
    const Kind kind = kind_for(type);
    if (!(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Object).may_be(kind)) {
      return type.is(type_for(kind)) ? has_kind(cx, one, kind) : py::bool_(false);
    }
    return choose(
        cx, has_kind(cx, one, kind),
        [&] { return compare(cx, ir::Op::Eq, name_of_class(cx, one), type.attr("__name__")); },
        [] { return py::bool_(false); });
  });
}

Val factory_of_outside(Context& cx, const Val& dict) {
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == ir::kFactories.size()) {
      assume_unreached(cx,
                       "a defaultdict from Python has a factory other than dict, list, set, int and float",
                       "Use dict.setdefault, or dict.get with a default");
    }
    const ir::Literal name = ir::Literal::of_str(ir::default_dict_class(ir::kFactories.at(i)));
    const Val fits = has_class(cx, *as<Staged>(dict), {name});
    return choose(
        cx, fits, [&] { return known().builtins.attr(ir::kFactories.at(i)); }, [&] { return from(i + 1); });
  };
  return from(0);
}

Val name_of_class(Context& cx, const Val& value) {
  return dispatch(cx, value, [&](const Val& one) {
    const Val type = type_of_value(cx, one);
    return token_of(type) == nullptr ? Val(type.attr("__name__")) : call_builtin(cx, "type_name", {{one}});
  });
}

Val type_of_value(Context& cx, const Val& value) {
  if (as<StagedType>(value) != nullptr) return borrow(&PyType_Type);
  if (Val real = class_stood_for(cx, value)) return real;
  if (Val real = class_of_array(cx, value)) return real;
  Val type = class_of(value);
  // A run-time set and a frozenset are of one kind.
  if (type && (as<Staged>(value) == nullptr || as_type(type) != &PySet_Type)) return type;
  StagedType token;
  token.value = value;
  return wrap(std::move(token));
}

}  // namespace rushlight::frontend
