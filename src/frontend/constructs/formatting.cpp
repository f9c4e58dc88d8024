#include "frontend/constructs/formatting.h"

#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/control/dispatch.h"
#include "frontend/state/heap.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/refusals.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {

Val to_text(Context& cx, const std::string& function, const Val& value, const Val& specification) {
  return dispatch(cx, value, [&](const Val& one) -> Val {
    Arguments arguments{{one}};
    if (specification) arguments.positional.push_back(specification);
    const bool plain =
        !specification || (PyUnicode_Check(specification.ptr()) && py::len(specification) == 0);
    if (function != "repr" && plain && kinds_of(one) == Kind::Str) return one;
    if (const Val type = function == "repr" ? numpy_class(cx, one) : Val()) {
      if (as<Staged>(one) == nullptr) return py::repr(type(one));
      refuse(cx, "the repr of a NumPy number exists only in Python", "Convert it with int() or float()");
    }
    if (as<Range>(one) != nullptr && plain) return call_restated(cx, "iteration", "range_text", {{one}});
    if (const StagedType* type = as<StagedType>(one))
      return call_prelude(cx, "class_text", {name_of_class(cx, type->value)});
    if (const Closure* closure = as<Closure>(one)) return py::str("<function " + closure->code->name + ">");

    // A module prints its whole tree, which no program computes with.
    const bool describes_itself = has_type(one, known().module) || has_type(one, known().enumeration);
    if (!describes_itself) {
      if (const Val method = python_method(cx, one, "__" + function + "__"))
        return call(cx, method, arguments);
      if (function == "format" && plain && kinds_of(one) == Kind::Object) return to_text(cx, "str", one);
      const Val type = class_of(one);
      const bool falls_back = function == "str" && type && as_type(type)->tp_str == PyBaseObject_Type.tp_str;
      if (falls_back && python_method(cx, one, "__repr__")) return to_text(cx, "repr", one);
    }
    if (is_concrete(cx, tuple_from(arguments.positional))) {
      if (Val text = call_natively(cx, known().builtins.attr(function.c_str()), arguments)) return text;
    }
    return call_builtin(cx, function, arguments);
  });
}

}  // namespace rushlight::frontend
